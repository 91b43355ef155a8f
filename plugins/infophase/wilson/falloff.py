"""The smooth departure of the mean intensity from Wilson's straight line: a spline in 1/d."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from infophase.core.arrays import Floats, Ints

_KNOT_SPACING = 0.02  # in 1/d: fine enough for the 10, 6 and 4 A features of proteins
_MOST_INTERVALS = 48
_FEWEST_PER_INTERVAL = 60
_STEPS_PER_INTERVAL = 48
# The changes from knot to knot that real crystals show, in the log of the intensity.
_USUAL_SLOPE, _USUAL_BEND = 0.4, 0.25


@dataclass(frozen=True)
class RadialSpline:
    """Cubic B-splines on equal intervals of 1/d, tabulated on a fine grid; flat past the ends."""

    s_min: float
    s_max: float
    n_intervals: int

    @classmethod
    def covering(cls, s_squared: Floats) -> "RadialSpline":
        low, high = np.sqrt([s_squared.min(), s_squared.max()])
        wanted = max(round((high - low) / _KNOT_SPACING), 8)
        supported = max(1, len(s_squared) // _FEWEST_PER_INTERVAL)
        return cls(low, max(high, 1.001 * low), min(wanted, supported, _MOST_INTERVALS))

    @cached_property
    def basis(self) -> Floats:
        """(grid points, coefficients)."""
        grid = np.linspace(0, self.n_intervals, self.n_intervals * _STEPS_PER_INTERVAL + 1)
        distance = np.abs(grid[:, None] - np.arange(-1, self.n_intervals + 2))
        outer, inner = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
        return (outer * outer * outer - 4 * inner * inner * inner) / 6

    @cached_property
    def roughness(self) -> Floats:
        """The precision matrix of a prior that keeps the curve smooth where data are lacking."""
        identity = np.eye(self.basis.shape[1])
        slope = np.diff(identity, axis=0) / _USUAL_SLOPE
        bend = np.diff(identity, 2, axis=0) / _USUAL_BEND
        return slope.T @ slope + bend.T @ bend

    def locate(self, s_squared: Floats) -> tuple[Ints, Floats]:
        """Each reflection's nearest grid point, and its offset from it in grid steps."""
        share = np.clip((np.sqrt(s_squared) - self.s_min) / (self.s_max - self.s_min), 0, 1)
        position = share * (len(self.basis) - 1)
        nearest = np.rint(position)
        return nearest.astype(np.intp), position - nearest

    def evaluate(self, coefficients: Floats, point: Ints, offset: Floats) -> Floats:
        curve = self.basis @ coefficients
        return curve[point] + offset * np.gradient(curve)[point]
