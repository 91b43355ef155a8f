"""From map coefficients to a map of the whole cell and back, in any space group."""

import math
import os

import gemmi
import numpy as np

from infophase.core.arrays import Complexes, Floats, Ints
from infophase.core.errors import InfophaseError
from infophase.core.reflections import Reflections
from infophase.core.symmetry import Symmetry

Shape = tuple[int, int, int]
_BYTES_PER_POINT = 24  # a single-precision map, its transform and working copies


def require_memory(n_points: float, bytes_per_point: int = _BYTES_PER_POINT) -> None:
    """Refuse a grid that would not fit in this machine's memory."""
    needed = n_points * bytes_per_point
    if not needed < os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        raise InfophaseError(
            f"A map of {n_points:.2g} points needs {needed / 1e9:.3g} GB, more than this machine "
            "has. Check the unit cell, or set a larger d_min."
        )


def grid_shape(symmetry: Symmetry, spacing: float) -> Shape:
    """The smallest FFT-friendly grid that has the symmetry, with planes `spacing` A apart."""
    least = 1 / (spacing * np.linalg.norm(symmetry.fractionalization, axis=1))
    return grid_shape_of_at_least(symmetry, least)


def grid_shape_of_at_least(symmetry: Symmetry, least: Floats | Ints) -> Shape:
    """The smallest FFT-friendly grid that has the symmetry and this many points on each axis."""
    require_memory(math.prod(least.tolist()))
    nothing = np.zeros((1, 3), np.int32), np.zeros(1, np.complex64)
    data = gemmi.ComplexAsuData(symmetry.cell, symmetry.space_group, *nothing)
    nx, ny, nz = data.get_size_for_hkl(np.ceil(least).astype(int).tolist())
    return nx, ny, nz


def symmetry_mates(reflections: Reflections) -> tuple[Ints, Complexes]:
    """Indices (n_operators, n, 3), and factors such that F(mate) = factor * F(h)."""
    symmetry, hkl = reflections.symmetry, reflections.hkl
    return hkl @ symmetry.rotations, np.exp(-2j * np.pi * (symmetry.translations @ hkl.T))


def half_grid_index(hkl: Ints, shape: Shape) -> Ints:
    """Where indices with l >= 0 lie in the flattened output of a real FFT."""
    row = (hkl[..., 0] % shape[0]).astype(np.intp) * shape[1] + hkl[..., 1] % shape[1]
    return row * (shape[2] // 2 + 1) + hkl[..., 2]


def structure_factors_of_map(density: Floats, hkl: Ints, volume: float) -> Complexes:
    """F(h), the integral of density * exp(2 pi i h.x), for any indices that the grid can hold."""
    nx, ny = density.shape[:2]
    flipped = hkl[:, 2] < 0
    upper = np.where(flipped[:, None], -hkl, hkl)
    # One axis at a time, dropping the planes that no index needs.
    transform = np.fft.rfft(density, axis=2, norm="forward")[:, :, : upper[:, 2].max() + 1]
    used, row = np.unique(upper[:, 1] % ny, return_inverse=True)
    transform = np.fft.fft(transform, axis=1, norm="forward")[:, used]
    transform = np.fft.fft(transform, axis=0, norm="forward")
    values = transform[upper[:, 0] % nx, row, upper[:, 2]].astype(complex) * volume
    return np.where(flipped, values, values.conj())


class MapGrid:
    """Transforms between one set of reflections and maps density[x, y, z] of the whole cell.

    The default grid has `sampling` points to d_min. Maps are in single precision, with mean zero,
    and in electrons per A^3 if the coefficients are in electrons.
    """

    def __init__(
        self, reflections: Reflections, sampling: float = 3.0, shape: Shape | None = None
    ) -> None:
        self.reflections, self.symmetry = reflections, reflections.symmetry
        mates, factors = symmetry_mates(reflections)
        nyquist = 2 * np.abs(mates).max(axis=(0, 1)) + 1
        if shape is None:
            fine = grid_shape(self.symmetry, reflections.d_spacing.min() / sampling)
            shape = grid_shape_of_at_least(self.symmetry, np.maximum(fine, nyquist))
        elif (shape < nyquist).any():
            raise ValueError(f"a grid of {shape} cannot hold these reflections")
        require_memory(math.prod(shape))
        self.shape = shape
        self._volume = self.symmetry.cell.volume
        # The FFT's sign is the opposite of crystallography's: it wants F*(h) at h, and F(h) at -h.
        upper, lower = mates[..., 2] >= 0, mates[..., 2] <= 0
        self._upper = half_grid_index(mates[upper], shape), np.nonzero(upper)[1], factors[upper]
        self._lower = half_grid_index(-mates[lower], shape), np.nonzero(lower)[1], factors[lower]

    def to_map(self, coefficients: Complexes) -> Floats:
        nx, ny, nz = self.shape
        half = np.zeros(nx * ny * (nz // 2 + 1), dtype=np.complex64)
        scaled = coefficients / self._volume
        index, source, factor = self._upper
        half[index] = np.conj(scaled[source] * factor)
        index, source, factor = self._lower
        half[index] = scaled[source] * factor
        return np.fft.irfftn(half.reshape(nx, ny, -1), self.shape, (0, 1, 2), norm="forward")

    def to_coefficients(self, density: Floats) -> Complexes:
        """The structure factors of a map that has the space group's symmetry."""
        return structure_factors_of_map(density, self.reflections.hkl, self._volume)
