"""Resolution shells."""

from dataclasses import dataclass

import numpy as np

from infophase.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Shells:
    """Reflections sorted into shells, from low resolution to high."""

    edges: Floats  # (n_shells + 1,), in 1/d^2
    index: Ints  # each reflection's shell

    @classmethod
    def of_equal_count(cls, s_squared: Floats, most: int = 20, fewest_each: int = 100) -> "Shells":
        """Up to `most` shells of about the same size, none of them empty."""
        # Rounding keeps reflections of one spacing together, whatever their setting.
        rounded = s_squared.astype(np.float32)
        ordered = np.sort(rounded)
        n_shells = max(1, min(most, len(ordered) // fewest_each))
        starts = np.unique(ordered[np.arange(n_shells) * len(ordered) // n_shells])
        index = np.searchsorted(starts[1:], rounded, side="right")
        return cls(np.append(starts, ordered[-1]).astype(float), index)

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def d_max(self) -> Floats:
        return 1 / np.sqrt(self.edges[:-1])

    @property
    def d_min(self) -> Floats:
        return 1 / np.sqrt(self.edges[1:])

    @property
    def centres(self) -> Floats:
        """The middle of each shell, in 1/d^2."""
        return (self.edges[:-1] + self.edges[1:]) / 2

    def count(self, where: Bools | None = None) -> Ints:
        return np.bincount(self.index if where is None else self.index[where], minlength=len(self))

    def sum(self, values: Floats, where: Bools | None = None) -> Floats:
        rows = slice(None) if where is None else where
        return np.bincount(self.index[rows], values[rows], len(self)).astype(float)

    def mean(self, values: Floats, where: Bools | None = None) -> Floats:
        """The mean in each shell; NaN where `where` leaves it empty."""
        count = self.count(where)
        return self.sum(values, where) / np.where(count > 0, count, np.nan)
