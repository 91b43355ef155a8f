"""The eLLG: the gain to be expected of a correctly placed model."""

from functools import cache

import numpy as np

from infophase.core.arrays import Bools, Floats
from infophase.core.interpolation import CubicTable
from infophase.likelihood.rice import Rice
from infophase.wilson.posterior import unit_quadrature

_N_NODES = 32
_REACH = 6.5  # standard deviations


def _mutual_information(loss: Floats, centric: bool) -> Floats:
    """The mean LLG over pairs of amplitudes with a correlation of sqrt(1 - exp(-loss))."""
    nu, variance = 1 - 0.5 * centric, np.exp(-loss)
    nodes, weights = unit_quadrature(_N_NODES)
    e_calc = (_REACH / np.sqrt(2 * nu) * nodes**2)[:, None, None]  # crowded towards zero
    mean, reach = e_calc * np.sqrt(1 - variance), _REACH * np.sqrt(variance / (2 * nu))
    low = np.maximum(mean - reach, 0)
    e_obs = low + (mean + reach - low) * nodes[:, None]
    log_density = Rice(e_obs, mean, variance, np.asarray(centric)).log_density
    density = np.exp(log_density - nu * e_calc**2) * (e_obs * e_calc) ** (2 * nu - 1)
    density *= (mean + reach - low) * np.outer(weights * nodes, weights)[..., None]
    gain = log_density + nu * e_obs**2
    return (density * gain).sum(axis=(0, 1)) / density.sum(axis=(0, 1))


@cache
def _table() -> CubicTable:
    def excess(points: Floats) -> Floats:
        """The logarithm of the ratio to a poor model's value."""
        loss = np.expm1(points)
        both = [_mutual_information(loss, centric) for centric in (False, True)]
        return np.log(np.array(both) / (loss**2 / 2))

    return CubicTable(excess, 0.0, 3.0, 20)


def expected_llg(correlation: Floats, centric: Bools) -> Floats:
    """Each reflection's eLLG in nats, for `correlation` = Dobs sigma_A.

    This is LLGI averaged over all pairs of Ee and Ec (Read, Oeffner & McCoy, 2020, section 3.1).
    For a poor model it tends to correlation^4 / 2.
    """
    loss = -np.log1p(-np.minimum(correlation**2, 1 - 1e-12))
    row, fraction = _table().locate(np.log1p(loss))
    return np.exp(_table().evaluate(0, row + _table().rows * centric, fraction)) * loss**2 / 2
