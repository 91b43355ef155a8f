"""The information that a measurement can be expected to give, before its value is known."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from infophase.core.arrays import Floats
from infophase.core.errors import InfophaseError
from infophase.core.interpolation import CubicTable
from infophase.wilson.posterior import Posterior, unit_quadrature


def expected_bits(sigma_z: ArrayLike, centric: ArrayLike = False) -> Floats:
    """The mean of the bits over every Zo that could be measured (equation 11). They broadcast."""
    sigma = np.asarray(sigma_z, dtype=float)
    if not (np.isfinite(sigma).all() and (sigma > 0).all()):
        raise InfophaseError("sigma_z must be finite and positive.")
    table = _table()
    row, fraction = table.locate(np.log(sigma))
    softened = table.evaluate(0, row + table.rows * np.asarray(centric, dtype=bool), fraction)
    return np.logaddexp(0, softened)


@cache
def _table() -> CubicTable:
    """ln(exp(bits) - 1), which is linear in ln(sigma) at both extremes."""

    def both_kinds(log_sigma: Floats) -> Floats:
        return np.log(np.expm1([_integrate(np.exp(log_sigma), kind) for kind in (False, True)]))

    return CubicTable(both_kinds, -12.0, 7.0, 38)


def _integrate(sigma: Floats, centric: bool) -> Floats:
    nodes, weights = unit_quadrature(80)
    low, high = np.arcsinh(-6.5), np.arcsinh(6.5 + 25 * (1 + centric) / sigma)
    angle = low + (high - low) * nodes[:, None]  # Zo = sigma sinh(angle) resolves every scale
    posterior = Posterior(sigma * np.sinh(angle), sigma, np.array(centric))
    density = np.exp(posterior.log_evidence) * sigma * np.cosh(angle)
    return (high - low) * (weights @ (density * posterior.bits))
