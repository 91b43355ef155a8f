"""Weighing a map against its mirror image, by anomalous differences or else by its helices."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from infophase.core.errors import InfophaseError
from infophase.core.phases import StructureFactors
from infophase.phasing.ab_initio.helices.hand import helix_hand_z_score
from infophase.phasing.control import Budget
from infophase.phasing.experimental.differences import anomalous_differences
from infophase.phasing.experimental.hand import hand_z_score
from infophase.phasing.result import DECISIVE_HAND_Z, Handedness, Phasing
from infophase.phasing.verdict import Check, Confidence
from infophase.wilson.prior import fit_prior
from infophase.workflows.ga_phase.plan import Evidence


def has_one_hand(result: Phasing[Any]) -> bool:
    """A centrosymmetric structure is its own mirror image."""
    return bool(result.reflections.symmetry.space_group.is_centrosymmetric())


def weigh_hand(result: Phasing[Any], evidence: Evidence, budget: Budget) -> Phasing[Any]:
    """The result in the hand that wins, with a check that says how sure that is."""
    if result.verdict.confidence is Confidence.UNSOLVED or has_one_hand(result):
        return result
    priors = [one.prior for one in evidence.data_sets.members]
    centroid, scores = StructureFactors(result.reflections, result.centroid), []
    for prior in (*priors, *map(fit_prior, evidence.other_anomalous)):
        with suppress(InfophaseError):  # it has no differences
            differences, e_obs = anomalous_differences(prior), prior.posterior.e_fw * ~prior.outlier
            own = replace(prior.reflections, symmetry=result.reflections.symmetry)
            scores.append(hand_z_score(own, centroid.on(own), e_obs, differences))
    as_given, source = result.hand is Handedness.AS_GIVEN, "Anomalous differences"
    anomalous = max(scores, key=abs, default=None)
    z_score = anomalous or 0.0
    helices_say = "time ran out for helices"
    if not (as_given or result.solved):  # a wrong blind map can be grown from helices
        helices_say = "the helices of an unconfirmed map prove nothing"
    elif not budget.expired and abs(z_score) < DECISIVE_HAND_Z:
        native, source = evidence.data_sets.native, "Helices"
        own = replace(native.reflections, symmetry=result.reflections.symmetry)
        z_score = helix_hand_z_score(own, centroid.on(own), native.posterior.e_fw * ~native.outlier)
        helices_say = f"helices give {z_score:+.1f} sigma"
    if abs(z_score) < DECISIVE_HAND_Z:
        differences_say = "there are no anomalous differences"
        if anomalous is not None:
            differences_say = f"anomalous differences give {anomalous:+.1f}"
        statement = (
            f"Nothing tells the map from its mirror image: {helices_say}, and "
            f"{differences_say} (pass mark {DECISIVE_HAND_Z:g})."
        )
        which = "is that of the starting phases" if as_given else "is open, and both are written"
        advice = f"The hand {which}: in the right one, alpha helices are right-handed."
        check = Check(Confidence.PROMISING, statement, advice, essential=False)
        return replace(result, hand_z=anomalous, verdict=result.verdict.adding(check))
    right = result if z_score > 0 else result.mirrored()
    statement = f"{source} settle the hand, at {abs(z_score):.1f} sigma"
    if as_given and z_score < 0:
        statement += ": the starting phases were of the mirror image, and the outputs are inverted"
    return replace(
        right,
        hand=Handedness.AS_GIVEN if as_given and z_score > 0 else Handedness.DETERMINED,
        hand_z=abs(z_score),
        verdict=result.verdict.adding(Check(Confidence.SOLVED, f"{statement}.")),
    )
