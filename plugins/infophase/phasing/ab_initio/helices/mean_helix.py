"""The mean density in and around an alpha helix, and its Fourier transform.

The best search model is the expected true density. That has more than polyalanine: the commonest
rotamers, a hydrogen, and the hollows that no other atom can enter. On real crystals it gains about
30% more LLGI. regression/benchmarks/fit_mean_helix.py fits the weights and B-factors.
"""

from functools import cached_property

import numpy as np

from infophase.core.arrays import Complexes, Floats
from infophase.phasing.ab_initio.helices.ideal import along_screw, screw_step

# One residue, in the frame of `ideal_helix`: x, y, z (A), weight, and B (A^2) above Wilson's.
PSEUDO_ATOMS = np.array(
    [
        (0.33, -1.53, -1.22, 0.74, -2),  # N
        (1.43, -1.79, -0.31, 0.60, -1),  # CA
        (1.57, -0.69, 0.73, 0.44, -4),  # C
        (1.75, -0.95, 1.91, 0.83, -2),  # O
        (2.73, -1.95, -1.08, 0.46, -1),  # CB
        (2.81, -3.24, -1.76, 0.24, 4),  # gamma atoms
        (3.81, -2.51, -0.29, 0.14, 2),
        (3.95, -1.78, -0.45, 0.12, 4),
        (2.43, -4.43, -1.06, 0.09, 9),  # delta atoms
        (3.84, -3.46, 0.40, 0.04, 8),
        (4.01, -3.27, -2.69, 0.15, 13),
        (1.23, -2.65, 0.16, 0.24, 20),  # HA
        (0.33, -1.53, -1.22, -0.89, 56),  # the hollows around N, CA and O
        (1.43, -1.79, -0.31, -0.77, 39),
        (1.75, -0.95, 1.91, -1.63, 72),
        (3.50, -2.05, -1.56, -0.56, 71),  # those beyond CB and HA
        (0.96, -3.76, 0.78, -0.89, 136),
        (3.01, -3.68, -2.70, -0.87, 158),  # those among the side chains
        (4.83, -1.19, -0.06, -0.52, 155),
        (0.00, 0.00, 0.00, 1.79, 211),  # the axis
    ]
)
# 1/d, and a factor that undoes the ripples of a protein's Wilson curve, as normalisation does.
SHARPENING = (
    (0.0, 0.08, 0.12, 0.17, 0.22, 0.28, 0.34, 0.40, 0.47, 0.56, 0.80),
    (0.58, 1.34, 1.62, 1.28, 2.28, 2.37, 1.9, 1.58, 1.46, 1.38, 1.0),
)
_ACROSS = 1.6  # A: the r.m.s. extent of a helix on each axis across it
# A table's step, in 1/A, times the r.m.s. extent. A slope carries the coarse one between its nodes.
_FINE_STEP, _COARSE_STEP = 0.035, 0.065


class MeanHelix:
    """The transform of so many residues about their middle, in units of a mean atom's.

    `vectors` (3, m) are Cartesian, in 1/A, and no longer than 1 / `d_min`.
    """

    def __init__(self, n_residues: int, d_min: float) -> None:
        self._n_residues, self._d_min = n_residues, d_min
        along = np.hypot(n_residues * screw_step()[1] / np.sqrt(12), 0.6)
        self.extent = np.array([_ACROSS, _ACROSS, along])  # A, r.m.s.

    @staticmethod
    def scale(s: Floats) -> Floats:
        """The factor that every value still needs, at lengths s = 1/d."""
        return np.interp(s, *SHARPENING).astype(np.float32)

    def roughly(self, vectors: Floats, rotations: Floats) -> Complexes:
        """(m, k) for rotations (k, 3, 3), good to 10%, and three times as fast as `at`."""
        table = self._fine
        to_grid = (rotations / table.step).astype(np.float32)
        index = np.zeros((vectors.shape[1], len(rotations)), np.float32)
        for axis, stride in enumerate(table.strides):
            place = vectors.T @ to_grid[:, :, axis].T
            index += stride * np.rint(place, out=place)
        index += table.origin
        return table.values[0].take(index.astype(np.intp), mode="wrap")

    def at(self, vectors: Floats, rotation: Floats) -> Complexes:
        return self.with_gradient(vectors, rotation)[0]

    def with_gradient(self, vectors: Floats, rotation: Floats) -> tuple[Complexes, Complexes]:
        """(m,) values, and their derivatives (3, m) by the vectors, in the helix's own frame."""
        table = self._coarse
        turned = rotation.T.astype(np.float32) @ vectors
        node = np.rint(turned / table.step[:, None])
        index = (table.strides @ node + table.origin).astype(np.intp)
        values, gradient = np.split(table.values.take(index, axis=1, mode="wrap"), [1])
        turned -= node * table.step[:, None]
        for slope, offset in zip(gradient, turned.astype(np.complex64), strict=True):
            values += slope * offset
        return values[0], gradient

    @cached_property
    def _fine(self) -> "_Table":
        return _Table(self._n_residues, self._d_min, _FINE_STEP / self.extent, slopes=False)

    @cached_property
    def _coarse(self) -> "_Table":
        return _Table(self._n_residues, self._d_min, _COARSE_STEP / self.extent, slopes=True)


class _Table:
    """`values` has the transform on a flat grid, and then perhaps its three derivatives."""

    def __init__(self, n_residues: int, d_min: float, step: Floats, slopes: bool) -> None:
        xyz = along_screw(PSEUDO_ATOMS[:, :3], n_residues).reshape(-1, 3)
        weight, b_factor = np.tile(PSEUDO_ATOMS[:, 3:], (n_residues, 1)).T
        reach = np.ceil(1 / (d_min * step)).astype(int) + 1
        # A Gaussian atom's transform is a product of one factor for each axis.
        nodes = [np.arange(-n, n + 1)[:, None] * size for n, size in zip(reach, step, strict=True)]
        pairs = list(zip(nodes, xyz.T, strict=True))
        factors = [np.exp(2j * np.pi * s * x - b_factor * s * s / 4) for s, x in pairs]
        rates = [2j * np.pi * x - b_factor * s / 2 for s, x in pairs]
        tables = []
        for derivative in (None, 0, 1, 2)[: 4 if slopes else 1]:
            x, y, z = (
                (factor * rates[axis] if axis == derivative else factor).astype(np.complex64)
                for axis, factor in enumerate(factors)
            )
            tables.append((x[:, None] * y).reshape(-1, len(xyz)) @ (z * weight.astype("f4")).T)
        self.values, self.step = np.reshape(tables, (len(tables), -1)), step.astype(np.float32)
        self.strides = np.array([len(y) * len(z), len(z), 1], np.float32)
        self.origin = np.float32(self.strides @ reach)
