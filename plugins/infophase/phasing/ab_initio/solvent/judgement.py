"""The blind search's own tests of a map, and the map that it ends with."""

from dataclasses import dataclass

import numpy as np

from infophase.core.arrays import Complexes
from infophase.core.choices import Choice
from infophase.core.phases import PhasedMap, StructureFactors
from infophase.phasing.ab_initio.solvent.crystal import CONCLUSIVE_Z, PLAUSIBLE_Z, Crystal
from infophase.phasing.control import Budget, Control, Generation
from infophase.phasing.density.evidence import StartingPhases
from infophase.phasing.density.improve import ImproveFigures, improve_phases
from infophase.phasing.density.modification import phased_map, protein_cycle
from infophase.phasing.result import Phasing
from infophase.phasing.verdict import Check, Confidence

PLAUSIBLE_INTENSITY_CC = 0.55
HELIX_Z, REFOUND_CC = 6.0, 0.75
_CONFIRMING_CC = 0.75  # of the maps from two populations that have no ancestor in common
# What an individual's structure factors are multiplied by: to go on from, and if it is no solution.
_AS_PREDICTION, _DOUBT = np.float32(0.7), np.float32(0.25)
# Phases are carried outwards in stages, until the data's limit is near. Both are ratios of d_min.
_STAGE, _LAST_STAGE = 1.2, 1.15


class Status(Choice):
    SEARCHING = "searching"
    PLAUSIBLE = "plausible"  # the best map passes the blind test narrowly
    CANDIDATE = "candidate"  # but is not confirmed, so it is kept and new founders start
    SOLVED = "solved"


@dataclass(frozen=True)
class SolventGeneration(Generation):
    """The fitness is a map's gain in predicting the amplitudes, in nats. Others are the best's."""

    intensity_cc: float  # of its predicted intensities with the observed ones
    skew_cc: float  # how protein-like its phases were, before anything forced that
    independent_cc: float | None  # with the nearest of earlier populations' candidates
    status: Status
    founded: bool  # the generation has no parents
    helix_z: float | None = None  # how clearly its helices have one hand, if that is evidence
    refound_cc: float | None = None  # if they have: with the nearest child of its envelope


def confirming_cc(n_earlier: int) -> float:
    """How well a candidate must agree with one of so many earlier ones.

    A longer search compares more pairs, so it has more chances to find one wrong map twice.
    """
    n_pairs = n_earlier * (n_earlier + 1) / 2
    return 1 - (1 - _CONFIRMING_CC) / n_pairs**0.25


def search_checks(source: SolventGeneration, skew_z: float) -> list[Check]:
    figures = (
        f"Phases from flat solvent alone give a protein's skewness at {skew_z:.1f} sigma (pass "
        f"mark {CONCLUSIVE_Z:g}, or {PLAUSIBLE_Z:g} for a map that is found twice). The map's "
        f"intensity correlation is {source.intensity_cc:.2f} ({PLAUSIBLE_INTENSITY_CC})."
    )
    if source.helix_z:
        helices = (
            f"Its helices have one hand at {source.helix_z:.1f} sigma (pass mark {HELIX_Z:g})."
        )
        if source.refound_cc:
            helices += (
                " Phases made anew from its envelope, with no helices, agree with it to "
                f"{source.refound_cc:.2f} ({REFOUND_CC})."
            )
        is_the_evidence = source.helix_z >= HELIX_Z and (source.refound_cc or skew_z < CONCLUSIVE_Z)
        figures = helices if is_the_evidence else f"{figures} {helices}"
    longer = "Give the search longer, with resume=True and a larger max_minutes."
    if source.status == Status.SEARCHING:
        return [
            Check(Confidence.UNSOLVED, figures, f"{longer} With data to 2.5 A, try mode=helices.")
        ]
    checks = [Check(Confidence.SOLVED, figures)]
    if source.status != Status.SOLVED:
        statement = (
            "The map is plausible, but it is not confirmed or has not passed as a whole map."
        )
        checks.append(Check(Confidence.PROMISING, statement, f"Look for helices in it. {longer}"))
    elif (source.independent_cc or 0) >= confirming_cc(1):
        statement = f"Two independent populations agree on it to {source.independent_cc:.2f}."
        checks.append(Check(Confidence.SOLVED, statement))
    return checks


def whole_map(
    crystal: Crystal,
    factors: Complexes,
    envelope: Complexes,
    solvent_fraction: float | None,
    budget: Budget,
    found_twice: bool = False,
) -> Phasing[ImproveFigures]:
    """Phases to the data's limit, with any NCS, and the blind test that all maps take."""
    prior, evidence = crystal.prior, crystal.band.evidence
    prediction = _AS_PREDICTION * factors
    d_min, limit = evidence.reflections.d_spacing[-1], prior.reflections.d_spacing.min()
    while d_min > _LAST_STAGE * limit and not budget.expired:
        d_min = max(d_min / _STAGE, limit * (1 - 1e-6))
        refiner = crystal.finer(d_min)
        refined = refiner.relaxed(refiner.band.fitted(prediction), envelope)
        evidence, envelope = refiner.band.evidence, refined.envelope
        prediction = refined.posterior.prediction
    guess = StructureFactors(evidence.reflections, prediction)
    control = Control(Budget(budget.deadline))
    return improve_phases(
        prior,
        StartingPhases(),
        solvent_fraction,
        control,
        guess=guess,
        guess_is_confirmed=found_twice,
    )


def doubtful_map(crystal: Crystal, factors: Complexes) -> PhasedMap:
    """Wrong phases would come out of `whole_map` with high figures of merit. These are low."""
    cycle = protein_cycle(crystal.band.evidence)
    return phased_map(cycle.posterior(_DOUBT * factors), crystal.prior)[0]
