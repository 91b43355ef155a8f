"""The Rice function, acentric and centric in one form.

An amplitude E whose structure factor has a mean of modulus m and a variance v has the density

    E^(2 nu - 1) v^(-nu) exp(-nu (E^2 + m^2) / v) K(2 nu E m / v),

up to a constant. Acentric: nu = 1 and K = I0. Centric: nu = 1/2 and K = cosh.
"""

from functools import cache

import numpy as np

from infophase.core.arrays import Bools, Floats
from infophase.core.interpolation import CubicTable

_N_ANGLES = 24


def _scaled_bessel(points: Floats) -> Floats:
    """ln K(x) - x, and its derivative by ln(1 + x), at given ln(1 + x); acentric, then centric."""
    x = np.expm1(points)
    reach = np.minimum(np.pi, 10 / np.sqrt(x))  # exp(x cos(angle)) is negligible past this angle
    fall = 2 * np.sin(np.outer(np.arange(_N_ANGLES) + 0.5, reach / _N_ANGLES) / 2) ** 2
    weight = np.exp(-x * fall)
    log_i0 = np.log(weight.mean(axis=0) * reach / np.pi)
    i0_slope = -(weight * fall).sum(axis=0) / weight.sum(axis=0)
    decay = np.exp(-2 * x)
    log_cosh, cosh_slope = np.log((1 + decay) / 2), -2 * decay / (1 + decay)
    return np.array([[log_i0, log_cosh], [i0_slope * (1 + x), cosh_slope * (1 + x)]])


@cache
def _table() -> CubicTable:
    return CubicTable(_scaled_bessel, 0.0, 20.0, 1000)


class Bessel:
    """K(x), which is I0 or cosh, for x >= 0 of any size."""

    def __init__(self, x: Floats, centric: Bools | bool) -> None:
        self.x = x
        row, self._fraction = _table().locate(np.log1p(x))
        self._row = row + _table().rows * np.asarray(centric)

    @property
    def log_scaled(self) -> Floats:
        """ln K(x) - x."""
        return _table().evaluate(0, self._row, self._fraction)

    @property
    def slope(self) -> Floats:
        """The derivative of `log_scaled`."""
        return _table().evaluate(2, self._row, self._fraction) / (1 + self.x)

    @property
    def ratio(self) -> Floats:
        """K'(x) / K(x): I1/I0 or tanh, the figure of merit."""
        return np.clip(1 + self.slope, 0, 1)


class Rice:
    """The logarithm of the density without its factor E^(2 nu - 1), and its derivatives."""

    def __init__(self, e: Floats, mean: Floats, variance: Floats, centric: Bools) -> None:
        self._e, self._variance, self._nu = e, variance, 1 - 0.5 * centric
        self._precision = self._nu / variance
        self._misfit = e - mean
        self.bessel = Bessel(2 * self._precision * e * mean, centric)

    @property
    def log_density(self) -> Floats:
        gaussian = self._precision * self._misfit**2 + self._nu * np.log(self._variance)
        return self.bessel.log_scaled - gaussian

    @property
    def slopes(self) -> tuple[Floats, Floats]:
        """The derivatives of `log_density` by the mean and by the variance."""
        slope = self.bessel.slope
        by_mean = 2 * self._precision * (self._misfit + self._e * slope)
        excess = self._precision * self._misfit**2 - self._nu - self.bessel.x * slope
        return by_mean, excess / self._variance
