"""The log and page of ga_phase."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from infophase.core.shells import Shells
from infophase.files.reflections import MergedInput
from infophase.maps.density_map import DensityMap
from infophase.phasing.ab_initio.helices.result import HelixPhasing
from infophase.phasing.agreement import ReferenceMatch
from infophase.phasing.control import Generation
from infophase.phasing.experimental.search.search import SitePhasing
from infophase.phasing.result import Handedness, Phasing
from infophase.report.inputs import input_section
from infophase.report.page import MapView, Plot, Report, Section, Table
from infophase.report.panels import (
    Axis,
    Curve,
    Mark,
    Panel,
    Rule,
    Style,
)
from infophase.workflows.ga_phase.hand import has_one_hand
from infophase.workflows.map_report import map_sections, site_table

_MOST_ROWS = 25
_SECTION_D_MIN = 2.5  # A: finer detail would not show
_TESTS = "intensity_cc", "skew_cc", "independent_cc", "free_agreement", "mean_fom", "evidence"
_NOT_SHOWN = "founded", "solved", "tested_fitness"
_FILES = {
    ".mtz": "The data with phases (PHIB, FOM) and the map's coefficients (FWT, PHWT), for Coot.",
    ".ccp4": "The map, for PyMOL or ChimeraX.",
    ".pdb": "The heavy-atom sites, for infophase.sad.",
    "_other_hand.*": "The same for the mirror image, in its own space group.",
    "_model.pdb": "The starting model, moved to where it belongs.",
}
_HELIX_FILES = {".pdb": "The fragments that were placed, in the map's origin."}
_PANELS = {
    "fitness": ("best_fitness", "mean_fitness"),
    "diversity": ("diversity",),
    "tests of the fittest": _TESTS,
    "phase error (degrees)": ("mean_phase_error", "best_phase_error"),
}


def ga_phase_report(
    result: Phasing, reason: str, source: MergedInput, notes: Sequence[str]
) -> Report:
    verdict = [*result.verdict.lines, _hand(result), reason]
    if result.reference:
        verdict.append(_agreement(result.reference))
    progress = [Plot("Progress by generation.", partial(_draw_progress, result))]
    if len(result.generations) == 1:
        progress = []
    sections = [
        input_section(source.data.reflections.symmetry, notes, source.rejected),
        Section("Search", [*progress, _generations(result.generations)]),
        _map_section(result),
    ]
    files = _FILES | _HELIX_FILES if isinstance(result, HelixPhasing) else _FILES
    return Report(source.path.name, verdict, sections, result.verdict.next_step, files)


def _hand(result: Phasing) -> str:
    symbol = result.reflections.symmetry.symbol
    if has_one_hand(result):
        return f"{symbol} is centrosymmetric, so there is only one hand."
    if isinstance(result, HelixPhasing):
        return f"The map has the hand of its fragments, in {symbol}."
    if result.hand is Handedness.AS_GIVEN:
        return f"The hand is that of the starting phases, in {symbol}."
    if result.hand is Handedness.DETERMINED:
        return f"The main files have the right hand, in {symbol}."
    other = result.mirrored().reflections.symmetry.symbol
    return f"The hand is undetermined: both are written, in {symbol} and (other_hand) {other}."


def _agreement(reference: ReferenceMatch) -> str:
    def figures(found: ReferenceMatch) -> str:
        limit = f" to {found.d_min:.1f} A" if found.d_min else ""
        return (
            f"map correlation {found.map_cc:.2f} and r.m.s. phase error "
            f"{found.phase_error:.0f} degrees{limit}"
        )

    hand = {None: "better", True: "other", False: "same"}[reference.inverted]
    text = f"Against the reference, in the {hand} hand: {figures(reference)}"
    if reference.all_data:
        text += f"; {figures(reference.all_data)}"
    if reference.n_sites:
        text += f"; {reference.n_sites_found} of its {reference.n_sites} sites were found"
    return f"{text}."


def _curves(generations: Sequence[Generation]) -> dict[str, list[Any]]:
    """Each figure by generation, unless it was never measured or is always zero."""
    curves = {key: [getattr(one, key) for one in generations] for key in vars(generations[0])}
    return {key: values for key, values in curves.items() if any(values) or key == "generation"}


def _heading(key: str) -> str:
    return (
        key.removeprefix("n_")
        .replace("_cc", " CC")
        .replace("_fom", " FOM")
        .replace("llg", "LLG")
        .replace("_z", " Z")
        .replace("_", " ")
    )


def _generations(generations: Sequence[Generation]) -> Table:
    rows = np.unique(np.linspace(0, len(generations) - 1, _MOST_ROWS).round().astype(int))
    curves = _curves([generations[row] for row in rows])
    curves = {key: values for key, values in curves.items() if key not in _NOT_SHOWN}
    return Table([(_heading(key), _format(values), values) for key, values in curves.items()])


def _format(values: Sequence[Any]) -> str:
    values = [value for value in values if value is not None]
    if isinstance(values[0], float):
        return ".3f" if max(np.abs(values)) < 10 else ".1f"
    return "" if isinstance(values[0], str) else "d"


def _draw_progress(result: Phasing) -> list[Panel]:
    curves, drawn = _curves(result.generations), []
    for title, keys in _PANELS.items():
        marks: list[Mark] = [
            Curve(curves["generation"], curves[key], _heading(key), Style.JOINED)
            for key in keys
            if key in curves
        ]
        if marks and title.startswith("phase error"):
            marks.append(Rule(y=result.evidence.baseline.phase_error, label="random phases"))
        if marks:
            size = Axis(title, from_zero=title != "fitness")
            drawn.append(Panel(marks, Axis("generation", whole=True), size))
    return drawn


def _map_section(result: Phasing) -> Section:
    if isinstance(result, SitePhasing):
        return Section("Sites", site_table(result.substructure))
    shells = Shells.of_equal_count(result.reflections.s_squared, most=10, fewest_each=50)
    table = Table(
        [
            ("d_max", ".2f", shells.d_max),
            ("d_min", ".2f", shells.d_min),
            ("n", "d", shells.count()),
            ("mean FOM", ".2f", shells.mean(result.fom)),
        ]
    )
    d_spacing = result.reflections.d_spacing
    rows = d_spacing >= min(_SECTION_D_MIN, float(np.quantile(d_spacing, 0.9)))
    density = DensityMap.of(result.reflections.select(rows), result.coefficients[rows])
    view = MapView("A piece of the map around its highest peak.", density)
    return Section("Map", [view, map_sections(density), table])
