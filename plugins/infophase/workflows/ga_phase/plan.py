"""What ga_phase is given, and which mode suits it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from infophase.core.arrays import Complexes
from infophase.core.choices import Choice
from infophase.core.errors import InfophaseError, Notice
from infophase.core.model import Model
from infophase.core.phases import PhaseProbabilities
from infophase.core.reflections import Intensities
from infophase.crystal.contents import occupied_fraction
from infophase.phasing.ab_initio.helices.search import COARSEST_D_MIN, FEWEST_REFLECTIONS
from infophase.phasing.ab_initio.solvent.oligomer.attempts import clear_oligomer
from infophase.phasing.ab_initio.solvent.oligomer.axes import PointGroup
from infophase.phasing.experimental.data_sets import DataSets
from infophase.phasing.experimental.differences import Differences, anomalous_differences
from infophase.workflows.options import checked_options

FAIR_SOLVENT_FRACTION, _AMPLE_SOLVENT_FRACTION = 0.65, 0.7
_SURER_THAN_HELICES = 0.66  # the solvent fraction from which flat solvent has the better chance
_OLIGOMER_SOLVENT_FRACTION = 0.55  # what is fair with NCS
_ASSUMED_SOLVENT_FRACTION, _USUAL_SOLVENT_FRACTION = 0.75, 0.5
_SOLVENT_RANGE = (0.2, 0.95)
_FULLEST = 0.6  # of the cell: an oligomer of the whole sequence file is not assumed past this
_FAIR_D_MIN, _SOLVENT_D_MIN = 4.5, 3.3  # A
_USUAL_HELIX_D_MIN, _FAIR_HELIX_D_MIN = 2.2, 2.5  # A: the second needs long helices or much solvent
_HELIX_VOLUME = 2000.0  # A^3: an asymmetric unit that just holds one helix of twelve residues
FEW_REFLECTIONS = 400


class Mode(Choice):
    AUTO = "auto"  # never a plan's
    PUBLISHED = "published"
    ENVELOPE = "envelope"
    SOLVENT = "solvent"
    HELICES = "helices"
    ATOMS = "atoms"
    IMPROVE = "improve"


@dataclass(frozen=True)
class PhasingOptions:
    """As the parameters of infophase.ga_phase."""

    mode: Mode = Mode.AUTO
    solvent_fraction: float | None = None
    copies: int | None = None
    max_minutes: float = 10.0
    max_generations: int | None = None
    population_size: int | None = None
    islands: int = 1
    seed: int = 0
    n_sites: int | None = None
    element: str = "Se"
    sites_d_min: float | None = None
    fitness: str = "skewness"
    n_reflections: int = 70
    tournament_size: int | None = None
    crossover_rate: float = 0.15
    mutation_rate: float = 0.15
    anisotropy: bool = True
    tncs: bool = True

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> "PhasingOptions":
        names = [field.name for field in fields(cls)]
        if unknown := given.keys() - names:
            raise InfophaseError(f"{min(unknown)} is not an option: use {', '.join(names)}.")
        values = checked_options("ga_phase", given)
        options = cls(Mode(values.pop("mode", Mode.AUTO)), **values)
        if options.fitness == "phase_error" and options.mode is not Mode.PUBLISHED:
            raise InfophaseError("fitness=phase_error is the paper's control: set mode=published.")
        return options


@dataclass(frozen=True, eq=False)
class Evidence:
    """Everything that phasing may use. A reference is no part of it."""

    data_sets: DataSets
    chains: Sequence[str]
    sources: Sequence[Complexes | PhaseProbabilities]  # a model's structure factors, or phases
    notes: list[str]  # for the log, on how these were matched to the data
    warnings: list[Notice]
    moved_model: Model | None = None  # a starting model that was misplaced, where it belongs
    other_anomalous: Sequence[Intensities] = ()  # of derivatives, which show the hand
    model: Model | None = None  # the starting model as it is used, whose like chains show NCS
    fragments: Sequence[Model] = ()  # the user's, not yet placed

    @property
    def data(self) -> Intensities:
        return self.data_sets.native.data

    @cached_property
    def anomalous(self) -> Differences | None:
        """The anomalous differences, if there are enough."""
        try:
            return anomalous_differences(self.data_sets.native)
        except InfophaseError:
            return None

    @cached_property
    def oligomer(self) -> PointGroup | None:
        """The NCS that the self-rotation function shows, if there are data for it."""
        has_data = self.n_low_resolution > FEW_REFLECTIONS
        return clear_oligomer(self.data_sets.native) if has_data else None

    @property
    def n_low_resolution(self) -> int:
        return int(np.count_nonzero(self.data.reflections.d_spacing >= _SOLVENT_D_MIN))


@dataclass(frozen=True)
class Plan:
    mode: Mode
    reason: str
    solvent_fraction: float | None
    notes: list[str]
    warnings: list[Notice]


def make_plan(evidence: Evidence, options: PhasingOptions) -> Plan:
    def solvent(blind: bool) -> tuple[float | None, list[str]]:
        if options.solvent_fraction is not None or not evidence.chains:
            return options.solvent_fraction, []
        fraction, note = _from_sequence(evidence, options.copies, blind)
        return fraction, [note]

    mode, reason = options.mode, "it was asked for"
    fraction, notes = solvent(blind=mode is not Mode.IMPROVE and not evidence.sources)
    if mode is Mode.AUTO:
        mode, reason = _choose(evidence, fraction)
    if evidence.fragments and mode is not Mode.HELICES:
        raise InfophaseError(f"mode={mode} takes no fragment: leave it out, or set mode=helices.")
    warnings = _chances(evidence, fraction) if mode is Mode.SOLVENT else []
    if mode is Mode.HELICES:
        fraction, notes = solvent(blind=False)
        d_min = evidence.data.reflections.d_spacing.min()
        if _FAIR_HELIX_D_MIN < d_min <= COARSEST_D_MIN:  # past that, the search refuses
            message = (
                f"The data end at {d_min:.1f} A, and helices have no fair chance without data to "
                f"{_FAIR_HELIX_D_MIN} A. Trying all the same, within max_minutes."
            )
            warnings.append(Notice("no_fair_chance", message))
    if mode is Mode.ENVELOPE and len(evidence.data) > FEW_REFLECTIONS and options.mode is Mode.AUTO:
        message = "No mode has a fair chance with these data. Trying the lowest terms all the same."
        warnings.append(Notice("no_fair_chance", message))
    if fraction is None and mode is Mode.ENVELOPE:
        fraction = _ASSUMED_SOLVENT_FRACTION
    return Plan(mode, f"Mode {mode}, because {reason}.", fraction, notes, warnings)


def _choose(evidence: Evidence, fraction: float | None) -> tuple[Mode, str]:
    if evidence.fragments:
        return Mode.HELICES, "fragments were given"
    if evidence.data_sets.derivative is not None:
        return Mode.ATOMS, "a derivative was given"
    if len(evidence.data) <= FEW_REFLECTIONS:
        return Mode.ENVELOPE, f"there are only {len(evidence.data)} reflections"
    if evidence.sources:
        return Mode.IMPROVE, "there are starting phases"
    n_low = evidence.n_low_resolution
    usable = (fraction or 0.0) if n_low > FEW_REFLECTIONS else 0.0
    anomalous = evidence.anomalous if usable < _AMPLE_SOLVENT_FRACTION else None
    if anomalous is not None and (limit := anomalous.useful_resolution):
        return Mode.ATOMS, f"there is an anomalous signal to {limit:.1f} A"
    if usable >= _SURER_THAN_HELICES:
        return Mode.SOLVENT, f"the crystal is {usable:.0%} solvent"
    if (group := _helpful_oligomer(evidence, fraction)) and group.n_copies > 2:
        return Mode.SOLVENT, f"the self-rotation function shows an oligomer, probably {group}"
    d_min = evidence.data.reflections.d_spacing.min()
    fine = d_min <= (_USUAL_HELIX_D_MIN if fraction is None else _FAIR_HELIX_D_MIN)
    symmetry = evidence.data.reflections.symmetry
    has_room = symmetry.cell.volume / len(symmetry.operations) >= _HELIX_VOLUME
    if fine and has_room and len(evidence.data) >= FEWEST_REFLECTIONS:
        return Mode.HELICES, f"the data reach {d_min:.1f} A, and there is no other source of phases"
    if n_low <= FEW_REFLECTIONS:
        return Mode.ENVELOPE, f"only {n_low} reflections lie below {_SOLVENT_D_MIN} A"
    return Mode.SOLVENT, "there are no starting phases, no derivative and no anomalous signal"


def _helpful_oligomer(evidence: Evidence, fraction: float | None) -> PointGroup | None:
    return evidence.oligomer if fraction is None or fraction >= _OLIGOMER_SOLVENT_FRACTION else None


def _chances(evidence: Evidence, fraction: float | None) -> list[Notice]:
    """What stands against blind phasing."""
    warnings, d_min = [], evidence.data.reflections.d_spacing.min()
    if fraction is None:
        message = (
            f"Blind phasing needs about {FAIR_SOLVENT_FRACTION:.0%} solvent or more, and most "
            "crystals have less. Give solvent_fraction or a sequence file to check that."
        )
        warnings.append(Notice("solvent_fraction_assumed", message))
    elif fraction < FAIR_SOLVENT_FRACTION and not _helpful_oligomer(evidence, fraction):
        message = (
            f"With {fraction:.0%} solvent, blind phasing has no fair chance: it needs about "
            f"{FAIR_SOLVENT_FRACTION:.0%}, or {_OLIGOMER_SOLVENT_FRACTION:.0%} and an oligomer "
            "that the self-rotation function shows. Trying all the same, within max_minutes."
        )
        warnings.append(Notice("no_fair_chance", message))
    if round(d_min, 1) > _FAIR_D_MIN:
        message = (
            f"The data end at {d_min:.1f} A. Blind phasing, and its test of a solution, have no "
            f"fair chance without data to {_FAIR_D_MIN} A. Trying all the same, within max_minutes."
        )
        warnings.append(Notice("no_fair_chance", message))
    return warnings


def _from_sequence(evidence: Evidence, copies: int | None, blind: bool) -> tuple[float, str]:
    """Blind phasing takes the fewest copies that the NCS allows: only much solvent can succeed."""
    each = occupied_fraction(evidence.chains, evidence.data.reflections.symmetry)
    fewest = int((1 - _SOLVENT_RANGE[1]) / each) + 1
    group = evidence.oligomer if blind and copies is None and 2 * each < _FULLEST else None
    if group and group.n_copies * each < _FULLEST:
        fewest = max(fewest, group.n_copies)
    usual = max(1, round((1 - _USUAL_SOLVENT_FRACTION) / each))
    count = copies or (fewest if blind else usual)
    fraction = 1 - count * each
    if not _SOLVENT_RANGE[0] <= fraction <= _SOLVENT_RANGE[1]:
        raise InfophaseError(
            f"{count} x the sequence would fill {1 - fraction:.0%} of the cell: check the "
            "sequence and copies, or give solvent_fraction."
        )
    note = f"{count} x the sequence in the asymmetric unit leaves {fraction:.0%} solvent."
    if copies is None and fraction - each >= 0.3:
        note += f" If there are more, set copies: {count + 1} would leave {fraction - each:.0%}."
    return fraction, note
