"""The model of Garcia-Bonete & Katona (2019), Acta Cryst. A75, 851, section 2.5, without sampling.

The pairs are bivariate normal about (F(+)^2, F(-)^2). The amplitudes are uniform, the correlation
rho is uniform (LKJ with nu = 1), and each standard deviation is lognormal(0, 1).

With A the scatter matrix of the pairs about a trial mean, rho = tanh z, and the logarithms of the
standard deviations s + t and s - t, the covariance integrates out as

    integral of cosh(z)^(n - 2) exp(-s^2 - t^2 - 2 n s - q exp(-2 s)) ds dt dz,
    q = sqrt(A11 A22) (cosh(z)^2 cosh(2 t - 2 t0) - r sinh(z) cosh(z)),

where r is A's correlation and t0 = ln(A11 / A22) / 4. The integral over s is a table, those over t
and z are short quadratures about their peaks, and the two amplitudes are a grid.
"""

from functools import cache

import numpy as np

from infophase.anomalous.amplitudes import Amplitudes
from infophase.anomalous.pair_sums import PairSums
from infophase.core.arrays import Bools, Floats, Ints
from infophase.core.interpolation import CubicTable
from infophase.core.reflections import Measured
from infophase.core.symmetry import Reduction
from infophase.wilson.posterior import unit_quadrature

FEWEST_PAIRS = 5
# Each grid's nodes for one amplitude and its widening, and when it is used: if the posterior's mean
# square distance from where it was expected is above so many standard errors squared.
_GRIDS = ((16, 1.0, -1.0), (26, 8.0, 4.0), (44, 30.0, 30.0))
_UNIVARIATE_NODES = 64
_Z_NODES = np.linspace(-1.9, 1.9, 9)  # stretched by sinh
_UNIVARIATE_REACH = 600.0  # standard errors
_CHUNK = 2048  # grid points at a time, for the cache


def published_amplitudes(
    intensity: Floats, reduction: Reduction, sums: PairSums, centric: Bools
) -> Amplitudes:
    """Bivariate from five pairs, ignoring unpaired observations; otherwise each mate by itself."""
    n = len(centric)
    bivariate = sums.n >= FEWEST_PAIRS
    rows = ~bivariate[reduction.index]
    group, values = (reduction.index + n * reduction.minus)[rows], intensity[rows]
    alone = PairSums.of(group, values, values, 2 * n)
    seen = alone.n > 0
    moments = np.full((2, 2 * n), np.nan)
    moments[:, seen] = univariate_moments(alone.n[seen], alone.mean[seen, 0], alone.product[seen])
    mean, variance = moments.reshape(2, 2, n)
    mean[1, centric], variance[1, centric] = mean[0, centric], variance[0, centric]
    covariance = np.zeros(n)
    mean[:, bivariate], variance[:, bivariate], covariance[bivariate] = bivariate_moments(
        sums.select(bivariate)
    )
    plus, minus = (Measured(mean[i], np.sqrt(variance[i])) for i in (0, 1))
    of_sum, of_difference = (np.sqrt(variance.sum(axis=0) + x * covariance) for x in (2, -2))
    return Amplitudes.of_mates(plus, minus, of_sum / 2, of_difference, centric)


def univariate_moments(n: Ints, mean: Floats, scatter: Floats) -> Floats:
    """(2, m): the mean and variance of F, for normal observations about F^2; the same priors."""
    moments = np.empty((2, len(n)))
    for start in range(0, len(n), 512):
        rows = slice(start, start + 512)
        count, centre, squares = n[rows], mean[rows], scatter[rows]
        width = _standard_error(count, squares + count * np.minimum(centre, 0) ** 2)
        width = np.where(count == 1, 0.3, width)  # the prior's narrowest, not its typical
        root, weight = _amplitude_nodes(centre, width, _UNIVARIATE_NODES, _UNIVARIATE_REACH)
        log_density = log_univariate(count, centre, squares, root * root)
        weight *= np.exp(log_density - log_density.max(axis=0))
        weight /= weight.sum(axis=0)
        moments[0, rows] = first = (weight * root).sum(axis=0)
        moments[1, rows] = (weight * (root - first) ** 2).sum(axis=0)
    return moments


def log_univariate(n: Ints, mean: Floats, scatter: Floats, trial: Floats) -> Floats:
    """The log likelihood of a trial intensity, with the standard deviation integrated out."""
    squares = scatter + n * (trial - mean) ** 2
    return _log_scale_integral(np.log(squares / 2 + 1e-300), n, 0.5)


def bivariate_moments(sums: PairSums) -> tuple[Floats, Floats, Floats]:
    """The means (2, m) and variances (2, m) of F(+) and F(-), and their covariance."""
    # The outer integral is over the mate that positivity constrains more.
    sums = _regularised(sums)
    swapped = np.diff(sums.mean / np.sqrt(sums.scatter), axis=1) < 0
    mean, scatter = (np.where(swapped, x[:, ::-1], x) for x in (sums.mean, sums.scatter))
    ordered, moments = PairSums(sums.n, mean, scatter, sums.product), np.zeros((6, len(sums.n)))
    for n_nodes, widening, stray in _GRIDS:
        wanting, size = np.flatnonzero(moments[5] > stray), _CHUNK // n_nodes**2
        for start in range(0, len(wanting), size):
            rows = wanting[start : start + size]
            moments[:, rows] = _integrate(ordered.select(rows), n_nodes, widening)
    moments = np.where(swapped[:, 0], moments[[1, 0, 3, 2, 4]], moments[:5])
    return moments[:2], moments[2:4], moments[4]


def _regularised(sums: PairSums) -> PairSums:
    """Pairs that lie exactly on a line have no posterior: give them the least of scatter."""
    floor = 1e-8 * sums.scatter + 1e-14 * sums.mean**2 + 1e-30
    return PairSums(sums.n, sums.mean, sums.scatter + floor, sums.product)


def _integrate(sums: PairSums, n_nodes: int, widening: float) -> list[Floats]:
    """Two means, two variances, the covariance, and how far the posterior strays from the grid."""
    n, (first, second), (own, other) = sums.n, sums.mean.T, sums.scatter.T
    width = _standard_error(n, own + n * np.minimum(first, 0) ** 2)
    reach = widening * (12 + 1200 / n**2)  # standard errors: fewer pairs have longer tails
    outer, outer_weight = _amplitude_nodes(first, width, n_nodes, reach)
    shift, stray = outer * outer - first, ((outer * outer - np.maximum(first, 0)) / width) ** 2
    centre = second + shift * sums.product / own
    left = (other - sums.product**2 / own) * (1 + n * shift * shift / own)
    width = _standard_error(n, left + n * np.minimum(centre, 0) ** 2, other)
    inner, weight = _amplitude_nodes(centre, width, n_nodes, reach)
    stray = stray + ((inner * inner - np.maximum(centre, 0)) / width) ** 2
    log_density = log_bivariate(sums, outer * outer, inner * inner)
    weight *= outer_weight * np.exp(log_density - log_density.max(axis=(0, 1)))
    weight /= weight.sum(axis=(0, 1))

    def average(values: Floats) -> Floats:
        return (weight * values).sum(axis=(0, 1))

    means = [average(outer), average(inner)]
    outer, inner = outer - means[0], inner - means[1]
    return [*means, *map(average, (outer * outer, inner * inner, outer * inner, stray))]


def log_bivariate(sums: PairSums, plus: Floats, minus: Floats) -> Floats:
    """The log likelihood of trial intensities (..., m), with the covariance integrated out."""
    n, sums = sums.n, _regularised(sums)
    plus, minus = plus - sums.mean[:, 0], minus - sums.mean[:, 1]
    a11, a22 = sums.scatter[:, 0] + n * plus * plus, sums.scatter[:, 1] + n * minus * minus
    size = np.sqrt(a11 * a22)
    r = np.clip((sums.product + n * plus * minus) / size, -1 + 1e-12, 1 - 1e-12)
    log_size, t_free = np.log(size), np.log(a11 / a22) / 4

    # Near its peak the integral over s falls as q^-power.
    z_free = np.arctanh(r)
    z = z_free / 2
    for _ in range(4):
        log_q = log_size + np.log(np.cosh(z) * np.cosh(z - z_free) / np.cosh(z_free))
        power = np.maximum(_power(log_q + 2 * n, 1.0), 1.5)
        to_zero, to_free = power + 2.5 - n, power - 0.5
        near, far = np.tanh(z), np.tanh(z_free - z)
        curvature = np.maximum(to_zero * (1 - near * near) + to_free * (1 - far * far), 1.0)
        z += np.clip((to_free * far - to_zero * near) / curvature, -1, 1)
    stretch = (-1,) + (1,) * z.ndim
    step = 1.5 / np.sqrt(curvature)
    z = z + step * np.sinh(_Z_NODES).reshape(stretch)

    cosh_squared = np.cosh(z) ** 2
    least_q = np.cosh(z) * np.cosh(z - z_free) / np.cosh(z_free)
    stiffness = 2 * power * cosh_squared / least_q
    t_width = 1 / np.sqrt(2 * stiffness + 2)
    t_peak = t_free * stiffness / (stiffness + 1)
    log_q = log_size + np.log(least_q + 2 * cosh_squared * np.sinh(t_peak - t_free) ** 2)
    terms = _log_scale_integral(log_q, 2 * n, 1.0) - t_peak * t_peak
    terms += (n / 2 - 1) * np.log(cosh_squared)
    top = terms.max(axis=0)
    weight = t_width * step * np.cosh(_Z_NODES).reshape(stretch)
    return top + np.log((weight * np.exp(terms - top)).sum(axis=0))


def _standard_error(n: Ints, squares: Floats, context: Floats | None = None) -> Floats:
    """Roughly the posterior's width in a mean intensity, under the prior on the scatter."""
    whole = squares if context is None else np.maximum(squares, context)
    log_q = np.log(whole / 2 + 1e-300)
    log_sigma = _power(log_q + 2 * (n - 1), 0.5) * 2 - (n - 1)
    return np.exp(log_sigma) * np.sqrt((squares + 1e-300) / (whole + 1e-300) / n)


def _amplitude_nodes(
    centre: Floats, width: Floats, n_nodes: int, reach: Floats | float
) -> tuple[Floats, Floats]:
    """Nodes and weights in F >= 0, (n_nodes, ...), for a long-tailed peak in F^2."""
    nodes, weights = (x.reshape((-1,) + (1,) * centre.ndim) for x in unit_quadrature(n_nodes))
    peak = np.maximum(centre, 0)
    root = np.sqrt(peak)
    scale = width / (np.sqrt(peak + width) + root)
    low = np.arcsinh((np.sqrt(np.maximum(peak - reach * width, 0)) - root) / scale)
    span = np.arcsinh((np.sqrt(peak + reach * width) - root) / scale) - low
    x = low + span * nodes
    return root + scale * np.sinh(x), scale * span * weights * np.cosh(x)


def _power(x: Floats, stiffness: float) -> Floats:
    """The root p of 2 p / stiffness + ln p = x, to about 2%."""
    soft = np.logaddexp(0, x + np.log(2 / stiffness))
    return stiffness / 2 * soft * (1 - np.log1p(soft) / (2 + soft))


def _log_scale_integral(log_q: Floats, n: Ints, stiffness: float) -> Floats:
    """ln of the integral of exp(-stiffness s^2 - n s - q exp(-2 s)) ds, less a constant."""
    table = _scale_table(stiffness)
    x = log_q + n / stiffness
    return (
        table.evaluate(0, *table.locate(np.arcsinh(x / 4))) - stiffness * np.maximum(x, 0) ** 2 / 4
    )


@cache
def _scale_table(stiffness: float) -> CubicTable:
    """The integral depends only on x = ln q + n / stiffness. Its leading term is left out."""

    def remainder(points: Floats) -> Floats:
        x = 4 * np.sinh(points)
        power = _power(x, stiffness)
        for _ in range(3):
            power *= np.exp(
                (x - 2 * power / stiffness - np.log(power)) / (2 * power / stiffness + 1)
            )
        offset = np.linspace(-8, 14, 111)[:, None] / np.sqrt(2 * stiffness + 4 * power)
        s = power / stiffness + offset
        exponent = stiffness * (np.maximum(x, 0) ** 2 / 4 - s * s) - np.exp(x - 2 * s)
        top = exponent.max(axis=0)
        return top + np.log(np.exp(exponent - top).sum(axis=0) * (offset[1] - offset[0]))

    return CubicTable(remainder, -3.0, 9.0, 960)
