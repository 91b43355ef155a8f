"""Which hand of a map is the real one, from its helices: those of a protein are right-handed."""

from functools import cache

import numpy as np

from infophase.core.arrays import Complexes, Floats
from infophase.core.reflections import Reflections
from infophase.crystal.origins import other_hand
from infophase.maps.translation import SymmetryCopies
from infophase.phasing.ab_initio.helices.mean_helix import MeanHelix
from infophase.phasing.ab_initio.helices.tracing import Helices, HelixFinder

_D_MIN, _PROBE_D_MIN, _COARSEST_D_MIN = 2.8, 3.3, 4.5  # A
# The r.m.s. log of the two hands' ratio, in maps of ten crystals with no helix or random phases.
_SCATTER = 0.07


class Hand:
    """Finds the helices of a map, or of its mirror image.

    Structure factors are always in the map's own hand: normalised, and from low resolution to high.
    """

    def __init__(self, reflections: Reflections, *, is_mirrored: bool) -> None:
        self._reflections, self._is_mirrored = reflections, is_mirrored
        if is_mirrored:
            self._reflections = other_hand(reflections, np.zeros(len(reflections), "c8"))[0]
        self.symmetry = self._reflections.symmetry  # in which its helices are right-handed
        self._finder = HelixFinder(self._reflections, _PROBE_D_MIN)
        d_min = float(reflections.d_spacing.min())
        self._mean_helix = cache(lambda n_residues: MeanHelix(n_residues, d_min))

    def candidates(self, factors: Complexes) -> Helices:
        return self._finder.candidates(self._turned(factors))

    def model(self, candidates: Helices, most: int) -> Complexes:
        """Structure factors of the best that pack, on no scale. A clearer one weighs more."""
        reflections, copies = self._reflections, SymmetryCopies(self._reflections)
        vectors = (copies.mates @ reflections.symmetry.fractionalization).reshape(-1, 3).T
        vectors, total = np.ascontiguousarray(vectors, "f4"), np.zeros(vectors.shape[1], "c8")
        helices = self._finder.apart(candidates, most)
        for row, length in enumerate(helices.lengths.tolist()):
            phase = (2 * np.pi * helices.origins[row]).astype("f4") @ vectors
            transform = self._mean_helix(length).roughly(vectors, helices.rotations[row, None])[
                :, 0
            ]
            total += helices.scores[row] ** 2 * transform * (np.cos(phase) + 1j * np.sin(phase))
        scale = MeanHelix.scale(np.sqrt(reflections.s_squared)) / np.sqrt(reflections.epsilon)
        return self._turned((total.reshape(copies.point.shape) * copies.point).sum(axis=0) * scale)

    def _turned(self, factors: Complexes) -> Complexes:
        turned = other_hand(self._reflections, factors)[1] if self._is_mirrored else factors
        return turned.astype(np.complex64)


def both_hands(reflections: Reflections) -> list[Hand]:
    """The map's own, then its mirror image. There are none if the data could not show a helix."""
    if not len(reflections) or reflections.d_spacing.min() > _COARSEST_D_MIN:
        return []
    return [Hand(reflections, is_mirrored=one) for one in (False, True)]


def hand_z_score(own: Helices, mirrored: Helices) -> float:
    """Standard deviations in favour of a map's own hand, from its best helix in each."""
    best = own.scores.max(), mirrored.scores.max()
    return float(np.log(best[0] / best[1]) / _SCATTER) if min(best) > 0 else 0.0


def helix_hand_z_score(reflections: Reflections, centroid: Complexes, e_obs: Floats) -> float:
    """`hand_z_score` of any phases; 0 if the data are too coarse.

    `centroid` is FOM exp(i PHIB), and `e_obs` the normalised amplitude.
    """
    rows = np.argsort(reflections.s_squared, kind="stable")
    rows = rows[reflections.d_spacing[rows] >= _D_MIN]
    hands, factors = both_hands(reflections.select(rows)), (centroid * e_obs)[rows]
    if not (hands and factors.any()):
        return 0.0
    return hand_z_score(*(hand.candidates(factors) for hand in hands))
