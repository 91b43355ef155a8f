"""From a table's rows to usable data: what is left out, mapped and merged, in any format."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from infophase.core.arrays import Bools, Floats, Ints
from infophase.core.errors import InfophaseError, Notice
from infophase.core.reflections import Intensities, Observations
from infophase.core.symmetry import Symmetry
from infophase.files.cells import settle_symmetry
from infophase.files.columns import MEAN_F, PAIR_F, ColumnSet, companion
from infophase.files.free_flags import free_rows
from infophase.files.grouping import Grouping, friedel_intensities, is_present, is_valid
from infophase.files.limits import FINEST_RESOLUTION
from infophase.files.table import ReadOptions, Table

_STRAY_GAP = 1.5  # the ratio in resolution between one reflection and the next
_FEWEST_FOR_STRAYS = 300  # a smaller set may be an excerpt, with gaps of its own
_CHUNK = 1 << 16  # rows at a time, to keep temporary arrays small


@dataclass(frozen=True, eq=False)
class MergedInput:
    """Merged data, and the file that they came from."""

    path: Path
    data: Intensities
    table: Table  # the rows and columns as they came; for unmerged input, the merged ones
    reflection_of_row: Ints  # each row's place in `data`, or -1
    observed: ColumnSet  # the columns that were used
    rejected: dict[str, int]  # reason -> rows
    warnings: list[Notice]
    notes: list[str]  # for the log


@dataclass(frozen=True, eq=False)
class UnmergedInput:
    """Unmerged data from one or more files."""

    paths: list[Path]
    observations: Observations
    rejected: dict[str, int]
    warnings: list[Notice]
    notes: list[str]
    flagged: Path | None = None  # the first file that has free flags


def usable_rows(
    table: Table, present: Bools, positive: Bools, options: ReadOptions
) -> tuple[Bools, dict[str, int]]:
    """The rows to analyse, and the rest counted under the first reason that applies."""
    if options.d_min and options.d_max and options.d_min >= options.d_max:
        raise InfophaseError("d_min is the high-resolution limit: make it smaller than d_max.")
    symmetry = table.symmetry
    highest = (1 + 1e-9) / options.d_min**2 if options.d_min else np.inf
    lowest = (1 - 1e-9) / options.d_max**2 if options.d_max else 0
    usable, counts = np.ones(len(table), dtype=bool), Counter(table.rejected)
    kept_s_squared = np.zeros(len(table), dtype=np.float32)
    for start in range(0, len(table), _CHUNK):
        rows = slice(start, start + _CHUNK)
        s_squared, kept = symmetry.s_squared(table.hkl[rows]), usable[rows]
        for reason, failed in (
            ("origin", s_squared == 0),
            ("systematically_absent", symmetry.is_absent(table.hkl[rows])),
            ("outside_resolution", (s_squared > highest) | (s_squared < lowest)),
            ("missing_value", ~present[rows]),
            ("sigma_not_positive", ~positive[rows]),
        ):
            counts[reason] += int(np.count_nonzero(failed & kept))
            kept &= ~failed
        kept_s_squared[rows] = s_squared * kept
    edge = _edge(kept_s_squared, int(usable.sum()))
    stray = kept_s_squared > edge
    usable &= ~stray
    counts["stray_index"] = int(stray.sum())
    if edge > FINEST_RESOLUTION**-2:
        raise InfophaseError(
            f"has reflections beyond the limit of {FINEST_RESOLUTION} A, so the cell or the "
            "indices are probably wrong; give unit_cell or d_min."
        )
    rejected = dict(+counts)
    if not usable.any():
        reasons = ", ".join(f"{n:,} {reason.replace('_', ' ')}" for reason, n in rejected.items())
        raise InfophaseError(
            f"no usable reflection is left ({reasons or 'there are no rows'}); "
            "check the file, labels, d_min and d_max."
        )
    return usable, rejected


def _edge(s_squared: Floats, n_usable: int) -> float:
    """Where the data end, leaving out a few rows far past all others: their indices are damaged."""
    if n_usable < _FEWEST_FOR_STRAYS:
        return s_squared.max(initial=0)
    n_outermost = 1 + max(3, n_usable // 1000)
    outermost = np.sort(np.partition(s_squared, -n_outermost)[-n_outermost:])
    gaps = outermost[1:] > _STRAY_GAP**2 * outermost[:-1]
    return outermost[gaps.argmax() if gaps.any() else -1]


def clean_observations(
    chosen: ColumnSet, options: ReadOptions
) -> tuple[Observations, Bools, dict[str, int]]:
    """Unmerged rows as observations, which rows those are, and why the others are not."""
    table = chosen.table
    assert table.scan is not None
    value, sigma = (column.values for column in chosen.columns[:2])
    usable, rejected = usable_rows(
        table, np.isfinite(value) & np.isfinite(sigma), sigma > 0, options
    )
    rows = slice(None) if usable.all() else usable
    scan = table.scan.select(rows)
    sweep = (np.cumsum(np.bincount(scan.sweep) > 0, dtype=np.int32) - 1)[scan.sweep]
    observations = Observations(
        table.symmetry,
        table.hkl[rows],
        value[rows].astype(float),
        sigma[rows].astype(float),
        sweep,
        scan.frame,
        scan.angle,
        table.wavelength,
    )
    return observations, usable, rejected


def clean_merged(path: Path, chosen: ColumnSet, options: ReadOptions) -> MergedInput:
    """One intensity for each unique reflection, with whatever else the table has for it."""
    table, halves = chosen.table, chosen.measured
    symmetry = _own_symmetry(chosen)
    present = np.any([is_present(half, chosen.is_amplitude) for half in halves], axis=0)
    positive = np.any([is_valid(half, chosen.is_amplitude) for half in halves], axis=0)
    usable, rejected = usable_rows(table, present, positive, options)
    rows = slice(None) if usable.all() else usable
    grouping = Grouping(symmetry, table.hkl[rows], rows, symmetry.reduce(table.hkl[rows]))
    reduction, notes, warnings = grouping.reduction, list(table.notes), list(table.warnings)

    measured = grouping.usable(chosen)
    if chosen.is_amplitude:
        measured, were_french_wilson = grouping.as_intensities(measured)
        warnings.append(_amplitudes_notice(were_french_wilson))
    mean = grouping.mean(measured)
    plus, minus = friedel_intensities(chosen, measured, grouping)
    own_amplitudes = companion(chosen, MEAN_F) or companion(chosen, PAIR_F)
    free, note = free_rows(table)
    data = Intensities(
        grouping.reflections,
        mean.value,
        mean.sigma,
        None if free is None else np.bincount(reduction.index, free[rows]) > 0,
        plus,
        minus,
        grouping.mean(grouping.usable(own_amplitudes)) if own_amplitudes else None,
        chosen.dataset.wavelength or table.wavelength,
    )

    reflection_of_row = np.full(len(table), -1, dtype=np.int32)
    reflection_of_row[rows] = reduction.index
    n_distinct = np.count_nonzero(np.bincount(2 * reduction.index + reduction.minus))
    if n_repeated := int(len(reduction.index) - n_distinct):
        rejected["repeated"] = n_repeated
        notes.append(f"Merged {n_repeated:,} repeated rows with their symmetry mates.")
    if n_distinct > len(data):
        notes.append(f"Averaged {n_distinct - len(data):,} Friedel pairs given as separate rows.")
    elif n_moved := int((reduction.hkl[reduction.index] != grouping.hkl).any(axis=1).sum()):
        notes.append(f"Mapped {n_moved:,} rows to the asymmetric unit.")
    notes += [note] if note else []
    return MergedInput(path, data, table, reflection_of_row, chosen, rejected, warnings, notes)


def _own_symmetry(chosen: ColumnSet) -> Symmetry:
    """In an MTZ file each crystal may have a cell of its own."""
    symmetry = chosen.table.symmetry
    if chosen.dataset.cell is None:
        return symmetry
    return settle_symmetry(chosen.dataset.cell, symmetry.symbol, ReadOptions())


def _amplitudes_notice(were_french_wilson: bool) -> Notice:
    how = "by undoing French and Wilson's method" if were_french_wilson else "by squaring"
    return Notice(
        "amplitudes_only",
        f"The input is amplitudes. Intensities were recovered {how}, so the bits and "
        "likelihoods are an estimate; use the original intensities if you have them.",
    )
