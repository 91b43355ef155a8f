import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from infophase import InfophaseError, Posterior, expected_bits, information_bits


def integrated_bits(z_obs, sigma, centric):
    """Equation 2 by 30-digit quadrature over E."""
    with mpmath.workdps(30):
        z_obs, sigma = mpmath.mpf(z_obs), mpmath.mpf(sigma)
        rate = mpmath.mpf(1) / (2 if centric else 1)
        mode = z_obs - rate * sigma**2
        width = sigma if mode > -sigma else sigma**2 / -mode
        centre = max(mode, 0)
        knots = sorted({mpmath.sqrt(max(centre + k * width, 0)) for k in (-12, -3, 0, 3, 12, 60)})

        def log_ratio(e):  # of the likelihood to its value at the centre
            return ((z_obs - centre) ** 2 - (z_obs - e * e) ** 2) / (2 * sigma**2)

        def joint(e):
            prior = mpmath.sqrt(2 / mpmath.pi) if centric else 2 * e
            return prior * mpmath.exp(log_ratio(e) - rate * (e * e - centre))

        norm = mpmath.quad(joint, knots, method="gauss-legendre")
        mean = mpmath.quad(lambda e: joint(e) * log_ratio(e), knots, method="gauss-legendre") / norm
        return float((mean - mpmath.log(norm) + rate * centre) / mpmath.log(2))


@given(st.floats(-4, 6), st.floats(-30, 30), st.floats(0, 40), st.booleans())
def test_bits_equal_the_integral(log_sigma, noise, z_true, centric):
    sigma = 10**log_sigma
    z_obs = z_true + noise * sigma
    expected = integrated_bits(z_obs, sigma, centric)
    assert information_bits(z_obs, sigma, centric) == pytest.approx(expected, abs=2e-6)


def test_bits_are_finite_and_not_negative_everywhere():
    sizes = np.geomspace(1e-9, 1e12, 200)
    z_obs, sigma = np.r_[-sizes, 0, sizes][:, None], np.geomspace(1e-4, 1e6, 101)
    for centric in (False, True):
        posterior = Posterior(z_obs, sigma, np.array(centric))
        for name in ("bits", "e_fw", "sigma_e_fw", "e_eff", "d_obs"):
            values = getattr(posterior, name)
            assert np.isfinite(values).all() and (values >= 0).all(), name
        assert (posterior.d_obs <= 1).all()


def test_reference_table(reference_dir):
    table = np.genfromtxt(reference_dir / "posterior.tsv", names=True)
    posterior = Posterior(table["z_obs"], table["sigma_z"], table["centric"] > 0)
    for name in ("bits", "e_fw", "sigma_e_fw"):
        np.testing.assert_allclose(getattr(posterior, name), table[name], rtol=2e-5)


@pytest.mark.parametrize(("sigma", "bits"), [(0.449, 1), (2.47, 0.01)])
def test_figure_2(sigma, bits):
    assert information_bits(1.5, sigma) == pytest.approx(bits, rel=0.01)


@pytest.mark.parametrize(
    ("sigma", "bits", "e_fw", "sigma_e_fw"),
    [
        (2.57, 0.01, 0.91, 0.44),
        (1.33, 0.1, 0.99, 0.41),
        (0.63, 1, 1.25, 0.26),
        (0.21, 3, 1.4, 0.08),
    ],
)
def test_figure_4(sigma, bits, e_fw, sigma_e_fw):
    posterior = Posterior(np.array(2.0), np.array(sigma), np.array(False))
    assert posterior.bits == pytest.approx(bits, rel=0.02)
    assert (posterior.e_fw, posterior.sigma_e_fw) == pytest.approx((e_fw, sigma_e_fw), abs=0.008)


def test_the_evidence_is_wilson_convolved_with_the_error():
    z_obs = np.linspace(-3, 12, 31)
    acentric = Posterior(z_obs, np.array(0.8), np.array(False)).log_evidence
    np.testing.assert_allclose(acentric, stats.exponnorm.logpdf(z_obs, 1 / 0.8, 0, 0.8), atol=1e-6)
    centric = integrate.quad_vec(
        lambda e: 2 * stats.norm.pdf(e) * stats.norm.pdf(z_obs, e * e, 0.8), 0, 6
    )[0]
    ours = Posterior(z_obs, np.array(0.8), np.array(True)).log_evidence
    np.testing.assert_allclose(ours, np.log(centric), atol=1e-6)


@given(st.floats(-3, 8), st.floats(0.01, 1), st.booleans())
def test_effective_amplitude_matches_two_moments(z_obs, sigma, centric):
    posterior = Posterior(np.array(z_obs), np.array(sigma), np.array(centric))
    signal, noise = (posterior.d_obs * posterior.e_eff) ** 2, 1 - posterior.d_obs**2
    assert signal + noise == pytest.approx(posterior.mean_z)
    variance = (1 + centric) * noise * (noise + 2 * signal)
    if posterior.e_eff < 10:
        assert variance == pytest.approx(posterior.variance_z, rel=1e-5)


def test_a_posterior_too_broad_for_a_rice_function_keeps_its_mean():
    posterior = Posterior(np.array(20.0), np.array(5.0), np.array(False))
    assert 0 < posterior.d_obs < 0.2
    assert 1 + posterior.d_obs**2 * (posterior.e_eff**2 - 1) == pytest.approx(posterior.mean_z)


def test_expected_bits_at_the_signal_to_noise_ratios_of_figure_3():
    assert expected_bits([5, 1, 0.4]) == pytest.approx([0.0283, 0.451, 1.195], rel=2e-3)


@pytest.mark.parametrize("centric", [False, True])
@pytest.mark.parametrize("sigma", [1e-4, 0.03, 2, 300])
def test_expected_bits_are_the_mean_over_simulated_measurements(sigma, centric):
    rng = np.random.default_rng(1)
    shape = 0.5 if centric else 1
    bits = information_bits(rng.normal(rng.gamma(shape, 1 / shape, 100_000), sigma), sigma, centric)
    assert expected_bits(sigma, centric) == pytest.approx(bits.mean(), abs=4 * stats.sem(bits))


@pytest.mark.parametrize(("z_obs", "sigma"), [(1, 0), (1, -1), (np.nan, 1), (1, np.inf)])
def test_impossible_measurements_are_refused(z_obs, sigma):
    with pytest.raises(InfophaseError, match="finite"):
        information_bits(z_obs, sigma)
