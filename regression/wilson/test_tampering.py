from dataclasses import replace

import numpy as np
import pytest

from infophase.core.symmetry import Symmetry
from infophase.simulation.merged import CrystalOptions, simulate_merged
from infophase.wilson.prior import fit_prior
from infophase.wilson.tampering import tampering_notices


@pytest.fixture(scope="module")
def simulated():
    symmetry = Symmetry((58, 80, 95, 90, 90, 90), "P 21 21 21")
    options = CrystalOptions(b_iso=50, delta_b=40, edge_i_over_sigma=0.5)
    return simulate_merged(symmetry, 2.3, options)


def codes(data):
    return {notice.code for notice in tampering_notices(fit_prior(data))}


def scaled(data, b_tensor):
    vectors = data.reflections.hkl @ data.reflections.symmetry.fractionalization
    factor = np.exp(np.sum(vectors @ b_tensor * vectors, axis=1) / 2)
    return replace(data, intensity=data.intensity * factor, sigma=data.sigma * factor)


def test_untouched_data_pass_even_if_incomplete(simulated):
    data = simulated.data
    assert codes(data) == set()
    corners = np.random.default_rng(0).uniform(2.3, 2.7, len(data)) < data.reflections.d_spacing
    assert codes(data.select(corners)) == set()


def test_an_ellipsoidal_cut_is_pruning(simulated):
    assert codes(simulated.data.select(simulated.expected > simulated.data.sigma)) == {"pruned"}


def test_dropping_or_zeroing_negative_intensities_is_truncation(simulated):
    data = simulated.data
    assert "truncated" in codes(data.select(data.intensity > 0))
    assert "truncated" in codes(data.select(data.intensity > 2 * data.sigma))
    assert "truncated" in codes(replace(data, intensity=np.maximum(data.intensity, 0)))


@pytest.mark.parametrize("b_iso", [35, 60])
def test_a_negative_b_factor_is_sharpening(simulated, b_iso):
    assert codes(scaled(simulated.data, b_iso * np.eye(3))) == {"sharpened"}


def test_an_anisotropy_correction_is_sharpening(simulated):
    assert codes(scaled(simulated.data, simulated.b_anisotropic)) == {"sharpened"}
