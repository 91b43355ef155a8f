"""A blind solution against the rivals that tNCS makes: other origins, and other screw axes."""

from dataclasses import replace

from infophase.core.phases import StructureFactors
from infophase.core.reflections import in_space_group
from infophase.phasing.ab_initio.solvent.crystal import Crystal
from infophase.phasing.ab_initio.solvent.judgement import whole_map
from infophase.phasing.ab_initio.solvent.search import SolventFigures
from infophase.phasing.control import Budget
from infophase.phasing.density.improve import ImproveFigures
from infophase.phasing.result import Phasing
from infophase.phasing.rival_axes import (
    CLEAR_LEAD,
    LET_A_MODEL_DECIDE,
    NO_TIME_FOR_RIVALS,
    about_rival_axes,
    are_one_solution,
)
from infophase.phasing.verdict import Check, Confidence
from infophase.wilson.prior import Prior
from infophase.wilson.screw_axes import mimicked_by_tncs


def weigh_tncs_rivals(
    result: Phasing[SolventFigures], prior: Prior, budget: Budget
) -> Phasing[SolventFigures]:
    """Refine the map about each rival set of axes, and go on with the one that predicts best."""
    if not (result.solved and prior.tncs_vectors):
        return result
    symmetry, fraction = result.reflections.symmetry, result.evidence.solvent_fraction
    assert fraction is not None
    maps: list[Phasing[ImproveFigures]] = []
    for group in (symmetry, *mimicked_by_tncs(symmetry, prior)):
        crystal = Crystal(in_space_group(prior, group.symbol), fraction, budget)
        evidence = crystal.band.evidence
        as_solved = replace(evidence.reflections, symmetry=symmetry)
        own = StructureFactors(result.reflections, result.centroid).on(as_solved)
        solution = StructureFactors(as_solved, own * evidence.e_obs * evidence.d_obs)
        starts = about_rival_axes(solution, evidence.reflections, prior.tncs_vectors)
        for factors in [solution.values] * (group == symmetry) + list(starts):
            if budget.expired:
                return replace(result, verdict=result.verdict.adding(NO_TIME_FOR_RIVALS))
            refined = crystal.rephased(factors.astype("c8"))
            genes = refined.posterior.mean, refined.envelope
            maps.append(whole_map(crystal, *genes, fraction, budget))
    best, *others = sorted(maps, key=lambda one: -one.evidence.llg)
    others, checks = [one for one in others if not are_one_solution(one, best)], []
    if others:
        symbol, other = (one.reflections.symmetry.symbol for one in (best, others[0]))
        statement = (
            f"The tNCS allows rival axes. The map gains {best.evidence.llg:.0f} nats in {symbol}, "
            f"and its best rival {others[0].evidence.llg:.0f}, in {other}."
        )
        leads = best.evidence.llg >= CLEAR_LEAD * others[0].evidence.llg
        checks.append(
            Check(
                Confidence.SOLVED if leads else Confidence.PROMISING, statement, LET_A_MODEL_DECIDE
            )
        )
    found = result.verdict.checks[0]
    if not are_one_solution(best, maps[0]):
        statement = f"The search found this map about other axes. There: {found.statement}"
        found = replace(found, statement=statement)
    return replace(
        result,
        reflections=best.reflections,
        centroid=best.centroid,
        coefficients=best.coefficients,
        probabilities=best.probabilities,
        verdict=best.verdict.adding(found, *checks),
        evidence=replace(result.evidence, ncs=best.evidence.ncs),
    )
