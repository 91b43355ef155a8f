"""Structure factors and phase probabilities, and how they change between symmetry mates."""

from dataclasses import dataclass

import numpy as np

from infophase.core.arrays import Bools, Complexes, Floats, Ints
from infophase.core.reflections import Reflections, Rows
from infophase.core.symmetry import Symmetry

_HIGHEST_FOM = 0.9999


@dataclass(frozen=True, eq=False)
class Mates(Rows):
    """The way from each reflection to one of its mates: shift the phase, then maybe negate it."""

    shift: Floats  # radians
    inverted: Bools  # the way includes Friedel's law

    @classmethod
    def between(cls, symmetry: Symmetry, start: Ints, end: Ints) -> "Mates":
        """From F(hR) = F(h) exp(-2 pi i h.t). Each row of `end` must be a mate of `start`'s."""
        shift, inverted = np.zeros(len(start)), np.zeros(len(start), dtype=bool)
        pending = np.flatnonzero((start != end).any(axis=1))
        for sign in (1, -1):
            for rotation, translation in zip(
                symmetry.rotations, symmetry.translations, strict=True
            ):
                found = (start[pending] @ (sign * rotation) == end[pending]).all(axis=1)
                rows, pending = pending[found], pending[~found]
                shift[rows] = -2 * np.pi * (start[rows] @ translation)
                inverted[rows] = sign < 0
        return cls(shift, inverted)

    def move(self, values: Complexes, harmonic: int = 1) -> Complexes:
        """Structure factors, or Hendrickson-Lattman A + iB, at the mates; C + iD is harmonic 2."""
        shifted = values * np.exp(1j * harmonic * self.shift)
        return np.where(self.inverted, shifted.conj(), shifted)

    def move_degrees(self, phases: Floats) -> Floats:
        return np.where(self.inverted, -1, 1) * (phases + np.degrees(self.shift))

    def move_coefficients(self, coefficients: Floats) -> Floats:
        """Hendrickson-Lattman coefficients, (n, 4), at the mates."""
        a, b, c, d = coefficients.T
        first, second = self.move(a + 1j * b), self.move(c + 1j * d, harmonic=2)
        return np.column_stack([first.real, first.imag, second.real, second.imag])


@dataclass(frozen=True, eq=False)
class StructureFactors(Rows):
    """Finite complex structure factors."""

    reflections: Reflections
    values: Complexes

    def on(self, reflections: Reflections) -> Complexes:
        """The values at other reflections, in any asymmetric unit; 0 where there is none."""
        row, found, mates = _match(self.reflections, reflections)
        values = np.zeros(len(reflections), dtype=complex)
        values[found] = mates.move(self.values[row])
        return values


@dataclass(frozen=True, eq=False)
class PhaseProbabilities(Rows):
    """P(phi) ~ exp(A cos phi + B sin phi + C cos 2 phi + D sin 2 phi).

    Hendrickson & Lattman (1970), Acta Cryst. B26, 136.
    """

    reflections: Reflections
    coefficients: Floats  # (n, 4): A, B, C and D

    @classmethod
    def from_centroids(
        cls, reflections: Reflections, degrees: Floats, fom: Floats
    ) -> "PhaseProbabilities":
        """The unimodal distributions with these best phases and figures of merit."""
        from scipy.special import i0e, i1e

        fom = np.clip(fom, 0, _HIGHEST_FOM)
        grid = np.append(0, np.geomspace(1e-3, 1e4, 4000))
        acentric = np.interp(fom, i1e(grid) / i0e(grid), grid)
        weight = np.where(reflections.centric, np.arctanh(fom), acentric)
        phase, zero = np.radians(degrees), np.zeros(len(fom))
        coefficients = [weight * np.cos(phase), weight * np.sin(phase), zero, zero]
        return cls(reflections, np.column_stack(coefficients))

    def on(self, reflections: Reflections) -> "PhaseProbabilities":
        """The same at other reflections, in any asymmetric unit; flat where there is none."""
        row, found, mates = _match(self.reflections, reflections)
        coefficients = np.zeros((len(reflections), 4))
        coefficients[found] = mates.move_coefficients(self.coefficients[row])
        return PhaseProbabilities(reflections, coefficients)


def _match(known: Reflections, wanted: Reflections) -> tuple[Ints, Bools, Mates]:
    row = known.find(wanted.hkl)
    found = row >= 0
    row = row[found]
    return row, found, Mates.between(known.symmetry, known.hkl[row], wanted.hkl[found])
