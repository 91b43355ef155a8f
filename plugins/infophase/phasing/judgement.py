"""Blind evidence that a set of phases is a solution, and the map that is made from it."""

from dataclasses import dataclass

import numpy as np

from infophase.core.arrays import Complexes
from infophase.core.phases import StructureFactors
from infophase.phasing.bands import Amplitudes, Band
from infophase.phasing.extension import Extended, Extender
from infophase.phasing.phase_evidence import PhaseEvidence
from infophase.wilson.prior import Prior

JUDGED_D_MIN = 3.7  # A
SOLVED_INTENSITY_CC, SOLVED_SKEW_CC = 0.6, 0.24
_SOLVED_Z = 7.0  # of the second, if the reflections were independent
_PROMISING_CC = 0.48
_N_ROUNDS = 4
_B_FACTOR = 60.0  # A^2, at the judged resolution
_DOUBTED = 0.2  # sigma-A of phases that are not a solution


@dataclass(frozen=True, eq=False)
class Judgement:
    """Two tests, because wrong phases can pass either one.

    Phases that are right in patches of reciprocal space, with the patches out of step, predict
    intensities. Only a whole solution gives a protein's skewness to shells that were phased
    without it.
    """

    extended: Extended
    n_tested: int  # measured reflections in those shells

    @property
    def doubts(self) -> list[str]:
        needed = max(SOLVED_SKEW_CC, _SOLVED_Z / np.sqrt(max(self.n_tested, 1)))
        passed = {
            "the map does not predict the intensities well enough": self.extended.intensity_cc
            >= SOLVED_INTENSITY_CC,
            "the density is not clearly skewed as a protein's is": self.extended.skew_cc >= needed,
        }
        return [doubt for doubt, is_passed in passed.items() if not is_passed]

    @property
    def solved(self) -> bool:
        return not self.doubts


class Judge:
    """Extends an individual's phases past the search's resolution, and tests what comes out."""

    def __init__(self, amplitudes: Amplitudes, protein_fraction: float, start_d_min: float) -> None:
        judged = amplitudes.to(JUDGED_D_MIN)
        self._extender = Extender(Band(judged, _B_FACTOR), protein_fraction, start_d_min)
        self._n_tested = np.count_nonzero(judged.d_obs[len(judged.to(start_d_min)) :] > 0.5)

    def __call__(self, factors: Complexes, envelope: Complexes) -> Judgement:
        """Each round discards the outer shells, and phases them again from a better core."""
        for _ in range(_N_ROUNDS):
            extended = self._extender.extend(factors, envelope, steps_per_shell=5, n_final=25)
            factors, envelope = extended.factors, extended.envelope
            if extended.intensity_cc < _PROMISING_CC:
                break
        return Judgement(extended, int(self._n_tested))


def phase_all_data(
    prior: Prior, judgement: Judgement, protein_fraction: float
) -> tuple[Complexes, Complexes]:
    """FOM exp(i PHIB), and map coefficients on the data's scale, for each of their reflections.

    Only a solution is extended to the data's limit. Wrong phases would come out of that with high
    figures of merit, so they are given the low ones that they deserve.
    """
    factors, n = judgement.extended.factors, len(prior.data)
    d_min = prior.data.reflections.d_spacing.min()
    amplitudes = Amplitudes.of(prior, d_min * (1 - 1e-6) if judgement.solved else JUDGED_D_MIN)
    if judgement.solved:
        band = Band(amplitudes, _B_FACTOR * min(1, d_min / JUDGED_D_MIN) ** 2)
        extender = Extender(band, protein_fraction, JUDGED_D_MIN)
        prediction = extender.extend(factors, judgement.extended.envelope, 3, 20, False).prediction
    else:
        prediction = _DOUBTED * factors
    evidence = PhaseEvidence.of(prior, np.zeros((n, 4)), None)
    known = StructureFactors(amplitudes.reflections, prediction)
    belief = evidence.belief(known.on(evidence.reflections))
    return belief.centroid[:n], belief.mean[:n] * np.sqrt(prior.expected)
