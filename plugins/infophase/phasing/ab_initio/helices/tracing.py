"""Finding alpha helices in a map.

A phased translation function places a short probe in every orientation, at modest resolution. Its
best peaks are then fitted to the full map in real space, all at once, and each is slid and grown
along its own screw to the stretch of residues that stands highest above the noise.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from infophase.core.arrays import Complexes, Floats, Ints
from infophase.core.reflections import Reflections, Rows
from infophase.likelihood.search_model import search_sigma_a
from infophase.maps.fourier import MapGrid
from infophase.maps.translation import SymmetryCopies, TranslationFunction
from infophase.phasing.ab_initio.helices.ideal import (
    distinct_axes,
    ideal_helix,
    screw_step,
    turns_about,
)
from infophase.phasing.ab_initio.helices.mean_helix import MeanHelix
from infophase.phasing.density.masks import quantiles
from infophase.phasing.replacement.maxima import highest_points, maxima_among
from infophase.phasing.replacement.packing import clashing_points
from infophase.phasing.replacement.rotation import cartesian_rotations

SHORTEST, LONGEST = 7, 20  # residues
_RMS = 0.3  # A: how far a real helix is from the ideal one
_PROBE = 10  # residues
_AXIS_STEP, _SPINS_TIMES_D = 0.09, 7.2  # radians for each A of d_min; in one residue's turn
_PEAKS_PER_ORIENTATION, _N_FITTED = 8, 300
_HIGHEST_QUANTILE = 0.998  # the map is cut here, or a metal would pass for a helix
_BOX = 4.0  # A
_REACH = 15  # residues that are tried on each side of a helix's middle
_STEPS = (0.4, 0.3, 0.2, 0.15, 0.1, 0.05)  # A, uphill
_CLASH, _MOST_CLASHES = 3.8, 0.2  # A between alpha carbons, and a share of them


@dataclass(frozen=True, eq=False)
class Helices(Rows):
    """Copies of `ideal_helix`, turned about its origin and then moved."""

    rotations: Floats  # (n, 3, 3)
    origins: Floats  # (n, 3), in A
    lengths: Ints  # residues
    scores: Floats  # the density summed over the atoms, in r.m.s. units, over root(atoms)

    def __len__(self) -> int:
        return len(self.lengths)

    def atoms(self, n_residues: int) -> Floats:
        """(n, atoms, 3): so many residues about each one's middle."""
        return ideal_helix(n_residues).xyz @ self.rotations.mT + self.origins[:, None]

    def slid(self, residues: Floats) -> "Helices":
        """Each moved along its own screw."""
        turn, rise = screw_step()
        spins = Rotation.from_rotvec(np.outer(residues, [0, 0, turn])).as_matrix()
        origins = self.origins + rise * residues[:, None] * self.rotations[:, :, 2]
        return replace(self, rotations=self.rotations @ spins, origins=origins)


class HelixFinder:
    """For maps of these reflections, which run from low resolution to high."""

    def __init__(self, reflections: Reflections, probe_d_min: float = 2.4) -> None:
        self._symmetry, self._grid = reflections.symmetry, MapGrid(reflections)
        sigma_a = search_sigma_a(reflections.s_squared, _RMS, 1.0)
        self._filter = (sigma_a * np.sqrt(reflections.epsilon)).astype(np.float32)
        low = reflections.select(reflections.d_spacing >= probe_d_min)
        self._copies = SymmetryCopies(low)
        self._function = TranslationFunction(self._copies, True, sampling=2.2, phased_only=True)
        d_min = float(low.d_spacing.min())
        self._probe = MeanHelix(_PROBE, d_min)
        axes = distinct_axes(cartesian_rotations(self._symmetry), _AXIS_STEP * d_min)
        self._rotations = turns_about(axes, max(round(_SPINS_TIMES_D / d_min), 2)).reshape(-1, 3, 3)
        vectors = self._copies.mates @ self._symmetry.fractionalization
        self._vectors = np.ascontiguousarray(vectors.reshape(-1, 3).T, np.float32)
        scale = self._probe.scale(np.sqrt(low.s_squared)) / low.epsilon
        self._factor = (self._copies.point * scale).astype(np.complex64)

    def find(self, factors: Complexes, most: int) -> Helices:
        """The best helices that do not overlap, in the map of weighted, normalised factors."""
        return self.apart(self.candidates(factors), most)

    def candidates(self, factors: Complexes) -> Helices:
        """Many, whether or not they pack."""
        coefficients = factors * self._filter
        density = self._grid.to_map(coefficients)
        highest = quantiles(density.ravel(order="K"), _HIGHEST_QUANTILE)[0]
        density = np.minimum(density, highest, order="C") / density.std()
        helices = self._fitted(self._seeds(coefficients), density)
        helices = self._grown(self._spread(helices, _N_FITTED // 3, in_each_box=1), density)
        return self._grown(self._fitted(helices, density), density)

    def _seeds(self, coefficients: Complexes) -> Helices:
        pull = coefficients[: self._factor.shape[1]]
        rotations, places, heights = [], [], []
        for rotation in self._rotations:
            probe = self._probe.roughly(self._vectors, rotation[None])
            parts = probe.reshape(self._factor.shape) * self._factor
            values = self._function.series(np.zeros(len(pull)), parts, pull)
            points = highest_points(values, 8 * _PEAKS_PER_ORIENTATION, 0.7 * values.max())
            place, height = (one[:_PEAKS_PER_ORIENTATION] for one in maxima_among(values, points))
            rotations += [rotation] * len(height)
            places.append(place / values.shape * self._function.period)
            heights.append(height)
        turns, scores = np.array(rotations), np.concatenate(heights)
        origins = np.concatenate(places) @ self._symmetry.orthogonalization.T
        seeds = Helices(turns, origins, np.full(len(scores), _PROBE), scores)
        return self._spread(seeds, _N_FITTED, in_each_box=3)

    def _spread(self, helices: Helices, most: int, in_each_box: int) -> Helices:
        """The best, but only a few from any one place, or a strong helix would fill the list."""
        helices, symmetry = helices.select(np.argsort(-helices.scores)), self._symmetry
        sites = helices.origins @ symmetry.fractionalization.T
        mates = sites @ symmetry.rotations.mT + symmetry.translations[:, None]
        mates = (mates[:, None] + symmetry.centring[:, None]) % 1
        steps = (mates * np.array(symmetry.parameters[:3]) / _BOX).astype(int)
        box = (steps @ [1 << 20, 1 << 10, 1]).min(axis=(0, 1))
        order = np.argsort(box, kind="stable")
        rank_in_box = np.arange(len(box)) - np.searchsorted(box[order], box[order])
        return helices.select(np.sort(order[rank_in_box < in_each_box])[:most])

    def _sampled(self, density: Floats, xyz: Floats) -> tuple[Floats, Floats]:
        """The map at points (..., 3), by linear interpolation, and its gradient per A."""
        to_grid = self._symmetry.fractionalization * np.array(density.shape)[:, None]
        place = to_grid @ xyz.reshape(-1, 3).T
        low = np.floor(place)
        u, v, w = (place - low).astype(np.float32)
        _, ny, nz = density.shape
        x, y, z = (
            (row.astype(np.intp) + np.array([[0], [1]])) % size
            for row, size in zip(low, density.shape, strict=True)
        )
        cube = density.take(((x[:, None] * ny + y) * nz)[:, :, None] + z)

        def between(pair: Floats, share: Floats) -> Floats:
            return pair[0] + share * (pair[1] - pair[0])

        face = between(cube, u)
        edge = between(face, v)
        slopes = [between(between(cube[1] - cube[0], v), w), between(face[1] - face[0], w)]
        gradient = np.column_stack([*slopes, edge[1] - edge[0]]) @ to_grid
        return between(edge, w).reshape(xyz.shape[:-1]), gradient.reshape(xyz.shape)

    def _fitted(self, helices: Helices, density: Floats) -> Helices:
        """Rigid bodies, by steepest ascent in steps that move the atoms by set distances."""
        fitted = []
        for length in np.unique(helices.lengths).tolist():
            some, xyz = helices.select(helices.lengths == length), ideal_helix(length).xyz
            inertia = np.square(xyz).mean(axis=0).sum() - np.square(xyz).mean(axis=0)
            for step in _STEPS:
                values, gradient = self._sampled(density, some.atoms(length))
                force = gradient.mean(axis=1)
                torque = np.cross(xyz, gradient @ some.rotations).mean(axis=1)
                size = np.sqrt((force**2 + torque**2 / inertia).sum(axis=1, keepdims=True)) + 1e-12
                turns = Rotation.from_rotvec(step * torque / inertia / size).as_matrix()
                scores = values.sum(axis=1) / np.sqrt(len(xyz))
                origins = some.origins + step * force / size
                some = Helices(some.rotations @ turns, origins, some.lengths, scores)
            fitted.append((some.rotations, some.origins, some.lengths, some.scores))
        return Helices(*(np.concatenate(column) for column in zip(*fitted, strict=True)))

    def _grown(self, helices: Helices, density: Floats) -> Helices:
        """Each with the first and last residues that give it the best score."""
        count = 2 * _REACH
        helices = helices.slid(helices.lengths % 2 / 2)
        values = self._sampled(density, helices.atoms(count))[0].reshape(len(helices), count, -1)
        running = np.pad(values.sum(axis=2).cumsum(axis=1), ((0, 0), (1, 0)))
        first, stop = np.nonzero(
            np.tri(count + 1, k=-SHORTEST).T - np.tri(count + 1, k=-LONGEST - 1).T
        )
        scores = (running[:, stop] - running[:, first]) / np.sqrt(values.shape[2] * (stop - first))
        best = scores.argmax(axis=1)
        moved = helices.slid((first + stop)[best] / 2 - _REACH)
        return replace(moved, lengths=(stop - first)[best], scores=scores.max(axis=1))

    def apart(self, helices: Helices, most: int) -> Helices:
        """The best that keep clear of one another, and of their symmetry mates."""
        kept: list[int] = []
        taken = np.empty((0, 3))
        for row in np.argsort(-helices.scores).tolist():
            trace = helices.select(np.array([row])).atoms(int(helices.lengths[row]))[0, 1::5]
            if clashing_points(self._symmetry, trace, taken, _CLASH).mean() <= _MOST_CLASHES:
                kept.append(row)
                taken = np.vstack([taken, trace])
            if len(kept) == most:
                break
        return helices.select(np.array(kept, int))
