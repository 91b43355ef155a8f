"""What every mode of phasing finds, in one shape."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from infophase.core.arrays import Complexes, Floats
from infophase.core.model import Model
from infophase.core.reflections import Reflections
from infophase.phasing.origins import allowed_origins, other_hand

DECISIVE_HAND_Z = 4.0


@dataclass(frozen=True, eq=False)
class Phasing:
    solved: bool
    verdict: str
    generations: list[dict[str, Any]]
    evidence: dict[str, Any]  # the mode's own blind figures
    reflections: Reflections
    centroid: Complexes | None  # FOM exp(i PHIB); None if only sites were sought
    coefficients: Complexes  # FWT and PHWT, or the sites' structure factors
    hl: Floats | None = None
    sites: Model | None = None
    hand: str = "undetermined"  # or "determined", or "as_given" by starting phases
    reference: dict[str, Any] | None = None  # the agreement with one

    def mirrored(self) -> "Phasing":
        """The other hand, in its own space group. Starting phases leave no such choice."""
        reflections, coefficients = other_hand(self.reflections, self.coefficients)
        centroid = None if self.centroid is None else other_hand(self.reflections, self.centroid)[1]
        sites = self.sites
        if sites is not None:
            inverted = (allowed_origins(self.reflections.symmetry).inversion - sites.fractional) % 1
            xyz = inverted @ reflections.symmetry.orthogonalization.T
            sites = replace(sites, symmetry=reflections.symmetry, xyz=xyz)
        return replace(
            self, reflections=reflections, centroid=centroid, coefficients=coefficients, sites=sites
        )

    def with_hand(self, z_score: float) -> "Phasing":
        """In the hand that anomalous differences favour, if they are decisive."""
        if abs(z_score) < DECISIVE_HAND_Z:
            return replace(self, evidence=self.evidence | {"hand_z": z_score})
        right = self if z_score > 0 else self.mirrored()
        return replace(right, hand="determined", evidence=self.evidence | {"hand_z": abs(z_score)})

    @property
    def mean_fom(self) -> float | None:
        return None if self.centroid is None else float(np.abs(self.centroid).mean())
