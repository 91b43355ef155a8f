from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from infophase.core.reflections import Intensities, Measured, Reflections
from infophase.core.shells import Shells
from infophase.core.symmetry import Symmetry
from infophase.simulation.merged import CrystalOptions, simulate_merged
from infophase.wilson.amplitudes import intensities_from_amplitudes
from infophase.wilson.information import measure_information
from infophase.wilson.prior import PriorOptions, fit_prior

# Each has about 30,000 reflections to 2 A.
CRYSTALS = {
    "triclinic": Symmetry((45, 50, 55, 80, 85, 100), "P 1"),
    "monoclinic": Symmetry((100, 60, 80, 90, 110, 90), "C 1 2 1"),
    "orthorhombic": Symmetry((58, 80, 95, 90, 90, 90), "P 21 21 21"),
    "tetragonal": Symmetry((70, 70, 90, 90, 90, 90), "P 43"),
    "rhombohedral": Symmetry((72, 72, 72, 75, 75, 75), "R 3:R"),
    "hexagonal": Symmetry((100, 100, 150, 90, 90, 120), "P 61 2 2"),
}
ORTHORHOMBIC = CRYSTALS["orthorhombic"]
HALF_WEAK = 0.15  # I/sigma at the edge that leaves at least half of the reflections below 1 bit


def simulate(symmetry=ORTHORHOMBIC, d_min=2.0, seed=0, **options):
    return simulate_merged(symmetry, d_min, CrystalOptions(**options), seed)


def true_bits(simulated, prior):
    return prior.posterior_given(simulated.expected).bits


@pytest.mark.parametrize("name", CRYSTALS)
@pytest.mark.parametrize("delta_b", [0, 25, 50])
def test_weak_anisotropic_data_give_back_their_prior(name, delta_b):
    simulated = simulate(CRYSTALS[name], b_iso=50, delta_b=delta_b, edge_i_over_sigma=HALF_WEAK)
    information = measure_information(simulated.data)
    prior = information.prior
    assert np.mean(information.bits < 1) > 0.45
    assert prior.delta_b == pytest.approx(delta_b, abs=2)
    np.testing.assert_allclose(prior.model.b_anisotropic, simulated.b_anisotropic, atol=2)
    assert information.total_bits == pytest.approx(true_bits(simulated, prior).sum(), rel=0.01)
    assert (prior.tncs, prior.ice_rings, prior.empty_shells) == ((), (), ())
    assert information.twinning.fraction == 0
    assert prior.outlier.sum() <= 1


@pytest.mark.parametrize(
    ("name", "vector", "copies"),
    [
        ("triclinic", (0.4, 0.1, 0.3), 2),
        ("monoclinic", (0.0, 0.0, 0.5), 2),
        ("orthorhombic", (0.5, 0.13, 0.5), 2),
        ("orthorhombic", (0.0, 0.0, 1 / 3), 3),
        ("orthorhombic", (0.1, 0.0, 0.23), 4),
        ("tetragonal", (0.5, 0.5, 0.49), 2),
        ("hexagonal", (0.31, 0.13, 0.42), 2),
    ],
)
def test_tncs_is_found_and_refined(name, vector, copies):
    symmetry = CRYSTALS[name]
    simulated = simulate(symmetry, delta_b=20, tncs_vector=vector, tncs_copies=copies)
    information = measure_information(simulated.data)
    prior = information.prior
    mates = np.concatenate([symmetry.rotations, -symmetry.rotations]) @ vector
    assert symmetry.lattice_distances(mates - prior.tncs_vectors[0]).min() < 0.5
    assert prior.n_copies == copies
    assert prior.delta_b == pytest.approx(20, abs=2)
    assert information.total_bits == pytest.approx(true_bits(simulated, prior).sum(), rel=0.01)
    assert information.bits_without["tncs"] > information.total_bits
    assert information.twinning.fraction == 0


def test_corrections_can_be_turned_off():
    data = simulate(d_min=3, delta_b=40, tncs_vector=(0.5, 0.13, 0.5)).data
    prior = fit_prior(data, PriorOptions(anisotropy=False, tncs=False))
    assert prior.delta_b == 0 and (prior.teps == 1).all()


def test_the_prior_is_the_mean_of_the_posteriors():
    prior = fit_prior(simulate(delta_b=30, edge_i_over_sigma=HALF_WEAK).data)
    posterior = prior.posterior
    assert np.average(posterior.mean_z, weights=posterior.nu) == pytest.approx(1, abs=1e-3)


def test_rogues_are_flagged_and_do_not_drag_the_prior():
    data = simulate().data
    clean = fit_prior(data)
    rogues = np.arange(5, len(data), 1000)
    intensity = data.intensity.copy()
    intensity[rogues] = (clean.expected + data.sigma)[rogues] * np.resize(
        [60, 1e4, -40], len(rogues)
    )
    prior = fit_prior(replace(data, intensity=intensity))
    assert np.array_equal(np.flatnonzero(prior.outlier), rogues)
    np.testing.assert_allclose(prior.expected, clean.expected, rtol=0.03)


@pytest.mark.parametrize(("strength", "half_width"), [(2, 0.002), (30, 0.002), (8, 0.007)])
def test_ice_rings_are_flagged_and_do_not_drag_the_prior(strength, half_width):
    data = simulate(edge_i_over_sigma=3).data
    clean = fit_prior(data)
    offsets = np.abs(1 / data.reflections.d_spacing[:, None] - 1 / np.array([3.669, 2.249]))
    iced = offsets.min(axis=1) < half_width
    prior = fit_prior(replace(data, intensity=data.intensity + strength * clean.expected * iced))
    assert len(prior.ice_rings) == 2
    assert prior.outlier[iced].mean() > 0.95 and prior.outlier[~iced].mean() < 0.01
    np.testing.assert_allclose(prior.expected, clean.expected, rtol=0.05)


@pytest.mark.parametrize(("d_max", "d_min"), [(2.08, 1.9), (2.9, 2.75)])
def test_a_shell_with_a_negative_mean_has_no_bits_and_spares_its_neighbours(d_max, d_min):
    data = simulate().data
    clean = measure_information(data)
    d = data.reflections.d_spacing
    shell = (d < d_max) & (d > d_min)
    noise = data.sigma * np.random.default_rng(0).normal(-0.5, 1, len(data))
    result = measure_information(replace(data, intensity=np.where(shell, noise, data.intensity)))
    assert result.bits[shell].mean() < 0.01
    assert result.amplitudes.value[shell].mean() < 0.2 * clean.amplitudes.value[shell].mean()
    near = ~shell & (d < d_max + 0.1) & (d > d_min - 0.1) & result.counted
    assert result.bits[near].mean() == pytest.approx(clean.bits[near].mean(), rel=0.03)


def test_a_hugely_negative_intensity_with_a_large_sigma_says_nothing():
    data = simulate(d_min=3).data
    clean = measure_information(data)
    intensity, sigma = data.intensity.copy(), data.sigma.copy()
    intensity[500], sigma[500] = -1e7, 3e6
    result = measure_information(replace(data, intensity=intensity, sigma=sigma))
    assert result.bits[500] < 1e-4
    assert result.amplitudes.value[500] ** 2 < result.prior.expected[500]
    np.testing.assert_allclose(np.delete(result.bits - clean.bits, 500), 0, atol=0.02)


@pytest.mark.parametrize("n", [1, 2, 7, 40, 300])
def test_a_few_reflections_give_a_result_with_fewer_parameters(n):
    data = simulate(d_min=8, edge_i_over_sigma=20).data
    result = measure_information(data.select(np.argsort(data.reflections.s_squared)[:n]))
    assert np.isfinite(result.bits).all() and 3 < result.bits.max() < 12
    assert result.prior.delta_b == 0


def test_a_thin_wedge_does_not_invent_anisotropy():
    data = simulate(CRYSTALS["triclinic"], d_min=1.6).data
    wedge = data.select(np.abs(data.reflections.hkl[:, 2]) <= 0)
    assert fit_prior(wedge).delta_b < 4


@settings(max_examples=12)
@given(st.sampled_from(list(CRYSTALS)), st.floats(-6, 9), st.integers(0, 9))
def test_bits_do_not_depend_on_scale_order_or_symmetry_mate(name, log_scale, seed):
    data = simulate(CRYSTALS[name], 3.2, seed, delta_b=30).data
    rng, symmetry = np.random.default_rng(seed), data.reflections.symmetry
    order = rng.permutation(len(data))
    rotations = symmetry.rotations[rng.integers(len(symmetry.rotations), size=len(data))]
    hkl = -np.einsum("ni,nij->nj", data.reflections.hkl[order], rotations)
    scale = 10**log_scale
    other = Intensities(
        Reflections(symmetry, hkl), scale * data.intensity[order], scale * data.sigma[order]
    )
    np.testing.assert_allclose(
        measure_information(other).bits, measure_information(data).bits[order], atol=1e-5
    )


def test_limits_follow_the_anisotropy():
    simulated = simulate(b_iso=70, delta_b=60, edge_i_over_sigma=0.03)
    information = measure_information(simulated.data)
    strong, middle, weak = information.directions
    assert (strong.name, middle.name, weak.name) == ("a*", "b*", "c*")
    assert weak.limit.d_min > information.limit.d_min > strong.limit.d_min
    d = simulated.data.reflections.d_spacing
    at_limit = np.abs(d - information.limit.d_min) < 0.02
    assert true_bits(simulated, information.prior)[at_limit].mean() == pytest.approx(0.1, rel=0.2)


@pytest.mark.parametrize("anisotropic_prior", [True, False])
def test_french_wilson_amplitudes_give_back_the_intensities(anisotropic_prior):
    data = simulate(b_iso=60, delta_b=25, edge_i_over_sigma=0.1).data
    prior = fit_prior(data, PriorOptions(anisotropy=anisotropic_prior))
    scale = np.sqrt(prior.expected)
    amplitudes = Measured(scale * prior.posterior.e_fw, scale * prior.posterior.sigma_e_fw)
    recovered, was_french_wilson = intensities_from_amplitudes(data.reflections, amplitudes)
    assert was_french_wilson
    assert np.median(np.abs(recovered.value - data.intensity) / data.sigma) < 0.02
    before = measure_information(data).bits
    after = measure_information(
        Intensities(data.reflections, recovered.value, recovered.sigma)
    ).bits
    assert np.mean(after < 0.01) == pytest.approx(np.mean(before < 0.01), abs=0.01)
    assert after.sum() == pytest.approx(before.sum(), rel=0.005)


def test_amplitudes_with_a_prior_from_thin_shells_give_back_the_intensities():
    data = simulate(d_min=2.4, edge_i_over_sigma=0.1).data
    prior = fit_prior(data)
    shells = Shells.of_equal_count(data.reflections.s_squared, most=30)
    scatter = np.exp(np.random.default_rng(0).normal(0, 0.3, len(shells)))
    theirs = prior.expected * np.interp(data.reflections.s_squared, shells.centres, scatter)
    posterior, scale = prior.posterior_given(theirs), np.sqrt(theirs)
    amplitudes = Measured(scale * posterior.e_fw, scale * posterior.sigma_e_fw)
    recovered, _ = intensities_from_amplitudes(data.reflections, amplitudes)
    errors = (recovered.value - data.intensity) / data.sigma
    assert np.sqrt(np.mean(errors[posterior.sigma_z > 3] ** 2)) < 0.3


def test_square_roots_are_squared():
    data = simulate(d_min=3, edge_i_over_sigma=0.5).data
    f = np.sqrt(np.maximum(data.intensity, 0))
    amplitudes = Measured(f, np.sqrt(f * f + data.sigma) - f)
    recovered, was_french_wilson = intensities_from_amplitudes(data.reflections, amplitudes)
    assert not was_french_wilson
    np.testing.assert_allclose(recovered.sigma, data.sigma)
