"""The real-space half of density modification: predicting each reflection from all the others.

Each of a few modified maps has the input map's own share measured by perturbation and removed
(Cowtan 1999, Acta Cryst. D55, 1555). What is left is independent of the input's errors, so its
regression on the input gives the mixture that best predicts the true structure factors.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from infophase.core.arrays import Complexes, Floats
from infophase.core.reflections import Reflections
from infophase.core.shells import Shells
from infophase.phasing.phase_evidence import PhaseEvidence
from infophase.phasing.slab import SlabTransform

_SAMPLING = 2.5  # grid points to d_min
_ENVELOPE_D_MIN = 3.0  # A
_HIGHEST = 3.5  # r.m.s.: heavy atoms are cut down to this, so that they do not steer the fit
_SOFTNESS = 0.8  # of the envelope's edge, in standard deviations of the log of local variance
_PERTURBATION = 0.1
_DAMPING = 0.2  # the old prediction's weight in the new
_RIDGE = 0.002
_N_SIGNED = 2  # flattening and skewing come first: neither may have a negative weight


class Modifier:
    """Solvent flattening and reshaping of the protein's histogram, in fitted proportions."""

    def __init__(self, reflections: Reflections) -> None:
        self._transform = SlabTransform(reflections, _SAMPLING)
        symmetry, d_min = reflections.symmetry, reflections.d_spacing.min()
        coarse = Reflections(symmetry, symmetry.complete_set(max(1.001 * d_min, _ENVELOPE_D_MIN)))
        self._coarse = SlabTransform(coarse, shape=self._transform.shape)
        self._shells = Shells.of_equal_count(reflections.s_squared, most=8, fewest_each=500)

    def cycle(
        self,
        evidence: PhaseEvidence,
        prediction: Complexes,
        solvent_fraction: float,
        radius: float,
        rng: Generator,
    ) -> Complexes:
        """A better prediction. `radius` (A) is that over which the envelope is smoothed."""
        factors, error = evidence.unbiased(evidence.belief(prediction))
        factors = factors - evidence.partial
        unit = evidence.unit / np.sqrt(evidence.fall_off)  # half sharpened
        weight = unit / (1 + error)
        phase = np.where(
            evidence.reflections.centric,
            evidence.centric_phases + np.pi * rng.integers(2, size=len(factors)),
            rng.uniform(0, 2 * np.pi, len(factors)),
        )
        nudge = _PERTURBATION * np.exp(1j * phase)

        density = self._transform.to_map(weight * factors)
        modify = self._modifications(density, solvent_fraction, radius)
        modified = modify(density)
        change = modify(self._transform.to_map(weight * (factors + nudge))) - modified
        response = (change * (nudge.conj() / unit)).real
        modified = modified / unit

        fitted = np.zeros_like(factors)
        for shell in range(len(self._shells)):
            rows = np.flatnonzero(self._shells.index == shell)
            own = response[:, rows].sum(axis=1)
            terms = modified[1:, rows] - np.outer(own[1:] / own[0], modified[0, rows])
            precision = evidence.nu[rows] / (1 + error[rows])
            fitted[rows] = _regress(terms, factors[rows], precision) @ terms
        return _DAMPING * prediction + (1 - _DAMPING) * (evidence.partial + fitted)

    def skewness(self, evidence: PhaseEvidence, factors: Complexes) -> float:
        """Of the map without the known part or heavy atoms. A protein's is positive."""
        density = self._transform.to_map(evidence.unit * (factors - evidence.partial))
        density = np.clip(density / density.std(), -_HIGHEST, _HIGHEST)
        return float(np.mean((density - density.mean()) ** 3) / density.std() ** 3)

    def _modifications(
        self, density: Floats, solvent_fraction: float, radius: float
    ) -> Callable[[Floats], Complexes]:
        """A function from a map to the structure factors of itself and of each modification.

        Its scales and thresholds are those of `density`, so that a perturbation leaves them alone.
        """
        rms = density.std()
        blur = np.exp(-2 * np.pi**2 * radius**2 / 3 * self._coarse.reflections.s_squared)
        levels: list[np.floating] = []

        def modify(density: Floats) -> Complexes:
            clipped = np.clip(density / rms, -_HIGHEST, _HIGHEST)
            squared = clipped * clipped
            local = self._coarse.to_map(blur * self._coarse.to_coefficients(squared))
            roughness = np.log(np.maximum(local + squared.mean(), 1e-3))
            if not levels:
                sample, values = roughness[::7], clipped[::7]
                edge = np.quantile(sample, solvent_fraction)
                levels.extend([edge, _SOFTNESS * sample.std(), values[sample <= edge].mean()])
            edge, width, solvent_level = levels
            protein = 0.5 + 0.5 * np.tanh((roughness - edge) / width)
            height = clipped - solvent_level
            maps = (
                clipped,
                protein * height,  # flattening
                protein * np.sqrt(1 + (height - 0.5) ** 2),  # skewing: peaks up, troughs filled
                protein * np.tanh(1.5 * height),  # the histogram's tails against its middle
                protein,  # the protein's mean over the solvent's
            )
            return np.array([self._transform.to_coefficients(one) for one in maps])

        return modify


def _regress(terms: Complexes, target: Complexes, precision: Floats) -> Floats:
    """Weighted least squares, leaving out any of the first terms that would count negatively."""
    weighted = terms * precision
    normal, moment = (weighted @ terms.conj().T).real, (weighted @ target.conj()).real
    normal += np.diag(_RIDGE * normal.diagonal() + 1e-12)
    used = np.ones(len(terms), dtype=bool)
    while True:
        weights = np.zeros(len(terms))
        weights[used] = np.linalg.solve(normal[np.ix_(used, used)], moment[used])
        if weights[:_N_SIGNED].min() >= 0:
            return weights
        used[np.argmin(weights[:_N_SIGNED])] = False
