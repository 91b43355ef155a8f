"""Fast tables of smooth functions."""

from collections.abc import Callable

import numpy as np

from infophase.core.arrays import Floats, Ints

_NODES = (1 - np.cos((np.arange(4) + 0.5) * np.pi / 4)) / 2  # Chebyshev points on (0, 1)


class CubicTable:
    """Functions of one variable as cubics on equal intervals, continued linearly past the ends.

    `functions` maps n points to an array (..., n). Each interval is fitted by itself, so a
    function may have a kink at an interval's edge.
    """

    def __init__(
        self, functions: Callable[[Floats], Floats], low: float, high: float, n_intervals: int
    ) -> None:
        self._step = (high - low) / n_intervals
        self._origin = low - self._step
        points = low + self._step * (np.arange(n_intervals)[:, None] + _NODES)
        values = functions(points.ravel())
        cubics = values.reshape(-1, n_intervals, 4) @ np.linalg.inv(np.vander(_NODES)).T
        first, last = cubics[:, 0], cubics[:, -1]
        below, above = np.zeros_like(first), np.zeros_like(last)
        below[:, 2] = first[:, :3].sum(axis=1)
        below[:, 3] = first[:, 3] - below[:, 2]
        above[:, 2] = last[:, :3].sum(axis=1)
        above[:, 3] = last.sum(axis=1)
        self._coefficients = np.concatenate([below[:, None], cubics, above[:, None]], axis=1)
        self.rows = n_intervals + 2

    def locate(self, points: Floats) -> tuple[Ints, Floats]:
        """Each point's interval, and its place in it: found once for all the functions."""
        position = (points - self._origin) / self._step
        row = np.clip(position, 0, self.rows - 1).astype(np.intp)
        return row, position - row

    def evaluate(self, function: int, row: Ints, fraction: Floats) -> Floats:
        """The value of one function, numbered in C order. A row past `rows` is in the next one."""
        c = self._coefficients[function:].reshape(-1, 4).take(row, axis=0, mode="clip")
        return ((c[..., 0] * fraction + c[..., 1]) * fraction + c[..., 2]) * fraction + c[..., 3]
