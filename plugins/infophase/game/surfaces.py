"""Contour surfaces, packed for the browser."""

import base64
from itertools import chain
from typing import Any

import numpy as np
from scitbx import iso_surface
from scitbx.array_family import flex

from infophase.core.arrays import Complexes, Floats, Ints
from infophase.core.reflections import Reflections
from infophase.maps.fourier import MapGrid

CONTOUR_SIGMA = 1.5
_GRID_POINTS = 7_000  # aimed at: smooth surfaces that a phone can download
_COARSEST, _FINEST = 2.5, 8.0  # points to d_min
_OUTSIDE = -100.0  # in sigma: a wall of this closes surfaces at the faces of the box


class Contourer:
    """Surfaces at 1.5 sigma in one unit cell, by marching cubes."""

    def __init__(self, reflections: Reflections) -> None:
        voxels = reflections.symmetry.cell.volume / reflections.d_spacing.min() ** 3
        sampling = np.clip((_GRID_POINTS / voxels) ** (1 / 3), _COARSEST, _FINEST)
        self._grid = MapGrid(reflections, float(sampling))
        self.axes: list[list[float]] = reflections.symmetry.orthogonalization.T.tolist()

    def surfaces(self, *factor_sets: Complexes) -> list[dict[str, Any]]:
        """One surface for each set of structure factors, all in the box that suits the last."""
        maps = [self._grid.to_map(factors) for factors in factor_sets]
        maps = [density / density.std() for density in maps]
        corner = _emptiest_planes(maps[-1])
        return [_pack(np.roll(density, [-c for c in corner], (0, 1, 2))) for density in maps]


def _emptiest_planes(density: Floats) -> list[int]:
    """Where to put the faces of the box so that they cut the least density."""
    mass = np.exp(2 * density)
    return [int(mass.sum(axis=others).argmin()) for others in ((1, 2), (0, 2), (0, 1))]


def _pack(density: Floats) -> dict[str, Any]:
    """Base64 of fractional vertices (uint16) and of triangles (uint16, or uint32 if need be)."""
    walled = np.pad(np.pad(density, (0, 1), "wrap"), 1, constant_values=_OUTSIDE)
    values = flex.double(walled.astype(float).ravel())
    values.reshape(flex.grid(walled.shape))
    extent = tuple(float(points - 1) for points in walled.shape)
    mesh = iso_surface.triangulation(
        values, CONTOUR_SIGMA, extent, ascending_normal_direction=False
    )
    steps = mesh.vertices.as_double().as_numpy_array().reshape(-1, 3)
    vertices = np.clip((steps - 1) / density.shape, 0, 1)
    triangles = np.fromiter(chain.from_iterable(mesh.triangles), int)
    return {
        "vertices": _base64(np.rint(vertices * 0xFFFF), "<u2"),
        "triangles": _base64(triangles, "<u2" if len(vertices) < 0xFFFF else "<u4"),
    }


def _base64(values: Floats | Ints, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode("ascii")
