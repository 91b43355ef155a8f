"""Candidates for tNCS: strong peaks of the Patterson function, far from its origin."""

from dataclasses import dataclass

import numpy as np

from infophase.core.arrays import Bools, Floats, Ints
from infophase.core.reflections import Intensities, Reflections
from infophase.wilson.model import WilsonModel
from infophase.wilson.posterior import Posterior
from infophase.wilson.tncs import mate_phases

SHORTEST_VECTOR = 15.0  # A; nearer peaks come from secondary structure
_D_MIN = 5.0
_FEWEST_REFLECTIONS = 1000  # a small cell needs data past 5 A to get these
_POINTS_PER_D = 2.6
_MOST_POINTS = 1.5e6
_MOST_PEAKS = 8


@dataclass(frozen=True)
class PattersonPeak:
    vector: tuple[float, ...]  # fractional
    height: float  # as a share of the origin
    strength: float  # of the modulation that would give this height
    z_score: float
    d_spacing: float  # of the data that it was seen in


def patterson_peaks(data: Intensities, model: WilsonModel, usable: Bools) -> list[PattersonPeak]:
    """The highest distinct peaks in a map of normalised intensities, usually from 10 to 5 A."""
    band = _resolution_band(data.reflections, usable)
    chosen = data.reflections.select(band)
    expected = model.expected(model.geometry(chosen))
    posterior = Posterior(
        data.intensity[band] / expected, data.sigma[band] / expected, chosen.centric
    )
    nu = posterior.nu
    symmetry, d_min = chosen.symmetry, chosen.d_spacing.min()
    score = nu * (np.minimum(posterior.mean_z, 12) - 1)
    information = 1 / (1 / nu + posterior.sigma_z**2)

    patterson = _synthesis(chosen, score)
    points = _local_maxima(patterson)
    vectors = np.array([_interpolate(patterson, point) for point in points]).reshape(-1, 3)
    vectors = vectors[symmetry.lattice_distances(vectors) > max(SHORTEST_VECTOR, 2 * d_min)]

    peaks: list[PattersonPeak] = []
    while len(vectors) and len(peaks) < _MOST_PEAKS:
        vector = tuple(vectors[0])
        wave = np.cos(mate_phases(symmetry, chosen.hkl, vector)).mean(axis=0)
        precision = information @ wave**2
        strength = score @ wave / precision
        height = score @ wave / information.sum()
        z_score = strength * np.sqrt(precision)
        peaks.append(PattersonPeak(vector, height, strength, z_score, chosen.d_spacing.mean()))
        mates = np.concatenate([symmetry.rotations, -symmetry.rotations]) @ vector
        vectors = vectors[symmetry.lattice_distances(vectors[:, None] - mates).min(axis=1) > d_min]
    return peaks


def _resolution_band(reflections: Reflections, usable: Bools) -> Bools:
    d = reflections.d_spacing
    ordered = -np.sort(-d[usable])
    enough = min(len(ordered) - 1, int(np.sum(ordered > 2 * _D_MIN)) + _FEWEST_REFLECTIONS)
    affordable = _POINTS_PER_D * np.cbrt(reflections.symmetry.cell.volume / _MOST_POINTS)
    d_min = max(min(_D_MIN, ordered[enough]), ordered[-1], min(affordable, ordered[0]))
    band = usable & (d >= d_min * (1 - 1e-6))
    outer = band & (d <= 2 * max(d_min, _D_MIN))
    return outer if outer.any() else band


def _synthesis(reflections: Reflections, coefficients: Floats) -> Floats:
    mates = (reflections.hkl @ reflections.symmetry.rotations).reshape(-1, 3)
    values = np.tile(coefficients, len(reflections.symmetry.rotations))
    shape = 12 * np.ceil((_POINTS_PER_D * np.abs(mates).max(axis=0) + 1) / 12).astype(int)
    if shape.prod() > 20 * _MOST_POINTS:  # a few stray indices: nothing to see
        return np.zeros((1, 1, 1))
    half = np.zeros((shape[0], shape[1], shape[2] // 2 + 1), dtype=np.complex64)
    for signed in (mates, -mates):
        upper = signed[:, 2] >= 0
        half[tuple(signed[upper].T)] = values[upper]
    return np.fft.irfftn(half, tuple(shape), axes=(0, 1, 2))


def _local_maxima(grid: Floats, most: int = 200) -> Ints:
    """(m, 3) grid points, highest first."""
    points = np.argwhere(grid > 3 * grid.std())
    values = grid[tuple(points.T)]
    highest = np.ones(len(points), dtype=bool)
    for step in (*np.eye(3, dtype=int), *-np.eye(3, dtype=int)):
        highest &= values >= grid[tuple(((points + step) % grid.shape).T)]
    return points[highest][np.argsort(-values[highest], kind="stable")[:most]]


def _interpolate(grid: Floats, point: Ints) -> Floats:
    """The fractional position of the top of a parabola through the peak along each axis."""
    steps = np.eye(3, dtype=int)
    above, below = (grid[tuple(((point + sign * steps) % grid.shape).T)] for sign in (1, -1))
    bend = np.maximum(2 * grid[tuple(point)] - above - below, 1e-30)
    return (point + (above - below) / (2 * bend)) / grid.shape
