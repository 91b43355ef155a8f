"""Translational non-crystallographic symmetry: its effect on the expected intensity."""

from dataclasses import dataclass

import numpy as np

from infophase.core.arrays import Floats, Ints
from infophase.core.symmetry import Symmetry

_SOFT_FLOOR = 0.01  # rounds off a factor that would otherwise reach zero


@dataclass(frozen=True)
class Translation:
    """One Patterson vector. It adds `strength exp(-decay s^2) <cos 2 pi h.t>` to the factor.

    The mean is over the symmetry mates of t. Two identical copies have strength 1; n copies in a
    row give a vector for each multiple of t, and strengths that sum to n - 1.
    """

    vector: tuple[float, ...]  # fractional
    strength: float
    decay: float  # A^2

    def correlation(self, d_spacing: float) -> float:
        return float(self.strength * np.exp(-self.decay / d_spacing**2))


def mate_phases(symmetry: Symmetry, hkl: Ints, vector: tuple[float, ...]) -> Floats:
    """(operators, n): 2 pi h.t for each symmetry mate of t, in single precision for speed."""
    turns = (symmetry.rotations @ vector) @ hkl.T
    return (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)


def first_mate(symmetry: Symmetry, vector: tuple[float, ...]) -> tuple[float, ...]:
    """The equivalent Patterson vector with the smallest components from about zero upward."""
    mates = np.concatenate([symmetry.rotations, -symmetry.rotations]) @ vector
    mates = ((mates[:, None] + symmetry.centring).reshape(-1, 3) + 0.02) % 1 - 0.02
    return tuple(mates[np.argmin(np.abs(mates) @ (1.002, 1.001, 1))].tolist())


class Modulation:
    """The factor by which tNCS multiplies each expected intensity, and its derivatives."""

    def __init__(
        self, symmetry: Symmetry, hkl: Ints, s_squared: Floats, terms: tuple[Translation, ...]
    ) -> None:
        self._rotations, self._hkl, self._s_squared = symmetry.rotations, hkl, s_squared
        self._terms = terms
        self._phases = [mate_phases(symmetry, hkl, term.vector) for term in terms]
        self._cosines = [np.cos(phases) for phases in self._phases]
        self._fading = [np.exp(-term.decay * s_squared) for term in terms]
        self._waves = [
            fading * cosines.mean(axis=0, dtype=float)
            for fading, cosines in zip(self._fading, self._cosines, strict=True)
        ]
        plain = 1 + sum(term.strength * wave for term, wave in zip(terms, self._waves, strict=True))
        self._root = np.sqrt(plain * plain + _SOFT_FLOOR**2)
        self.factor: Floats = (plain + self._root) / 2

    def derivatives(self, score: Floats) -> tuple[Floats, Floats]:
        """The Jacobian of ln(factor), (5 per term, n), in the order vector, strength, decay.

        Also the part of the likelihood's curvature that comes from the vectors' second
        derivatives, given its `score` in ln(factor). It is all there is at a special position.
        """
        jacobian = np.empty((5 * len(self._terms), len(score)))
        curvature = np.zeros((len(jacobian), len(jacobian)))
        h = self._hkl.T.astype(float)
        products = (h[:, None] * h).reshape(9, -1)
        rotations = self._rotations.astype(float)
        for number, term in enumerate(self._terms):
            vector = slice(5 * number, 5 * number + 3)
            size = term.strength * self._fading[number] / (self._root * len(rotations))
            turned = (rotations.reshape(-1, 9).T @ np.sin(self._phases[number])).reshape(3, 3, -1)
            jacobian[vector] = -2 * np.pi * size * np.einsum("in,ijn->jn", h, turned)
            jacobian[5 * number + 3] = self._waves[number] / self._root
            jacobian[5 * number + 4] = -term.strength * self._s_squared * jacobian[5 * number + 3]
            moments = ((self._cosines[number] * (score * size)) @ products.T).reshape(-1, 3, 3)
            rotated = rotations.transpose(0, 2, 1) @ moments @ rotations
            curvature[vector, vector] = 4 * np.pi**2 * rotated.sum(axis=0)
        return jacobian, curvature
