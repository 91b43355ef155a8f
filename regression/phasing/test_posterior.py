"""The posterior of a structure factor, against a sum over the complex plane."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import i0e

from infophase.core.reflections import Reflections
from infophase.core.symmetry import Symmetry
from infophase.phasing.density.evidence import Evidence
from infophase.phasing.density.posterior import PhasePosterior

REFLECTIONS = Reflections(
    Symmetry((30, 30, 30, 90, 90, 90), "P 2"), np.array([[1, 1, 1], [1, 0, 1]])
)
AXIS = np.linspace(-6, 6, 400)


def by_summation(centric, prediction, error, e_obs, d_obs):
    """Ee is the modulus of Dobs E plus noise of variance 1 - Dobs^2."""
    e = AXIS + 0j if centric else (AXIS + 1j * AXIS[:, None]).ravel()
    nu, noise, size = 0.5 if centric else 1, 1 - d_obs**2, np.abs(e)
    x = 2 * nu * e_obs * d_obs * size / noise
    rice = np.exp(-nu * (e_obs - d_obs * size) ** 2 / noise) * (
        1 + np.exp(-2 * x) if centric else i0e(x)
    )
    weight = rice * np.exp(-nu * np.abs(e - prediction) ** 2 / error)
    evidence, weight = weight.sum(), weight / weight.sum()
    mean = weight @ e
    return mean, weight @ np.abs(e - mean) ** 2, weight @ (e / size), np.log(evidence)


@given(st.floats(-2, 2), st.floats(0.15, 0.95), st.floats(0.1, 2.5), st.floats(0, 0.97))
@example(0.36, 0.68, 1.8, 0.64)  # a broad phase distribution, which one angle cannot stand for
def test_moments_and_likelihood_match_the_sum(prediction, error, e_obs, d_obs):
    one = np.ones(2, "f4")
    evidence = Evidence(
        REFLECTIONS, np.arange(2), e_obs * one, d_obs * one, one, None, 0j * one, 0j * one
    )
    found, null = (PhasePosterior(evidence, (m + 0j) * one, error * one) for m in (prediction, 0))
    for row, centric in enumerate(REFLECTIONS.centric):
        mean, variance, centroid, gain = by_summation(centric, prediction, error, e_obs, d_obs)
        gain -= by_summation(centric, 0, error, e_obs, d_obs)[3]
        assert found.mean[row] == pytest.approx(mean, abs=3e-3)
        assert found.variance[row] == pytest.approx(variance, abs=5e-3)
        assert found.from_map.centroid[row] == pytest.approx(centroid, abs=3e-3)
        assert (found.log_likelihood - null.log_likelihood)[row] == pytest.approx(gain, abs=5e-3)
