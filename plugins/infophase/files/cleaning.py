"""From a table's rows to usable data: what is left out, mapped and merged, in any format."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from infophase.core.arrays import Bools, Ints
from infophase.core.errors import InfophaseError, Notice
from infophase.core.merging import weighted_mean
from infophase.core.reflections import Intensities, Measured, Observations, Reflections
from infophase.core.symmetry import Reduction, Symmetry
from infophase.files.cells import settle_symmetry
from infophase.files.columns import MEAN_F, PAIR_F, PAIR_I, ColumnSet, companion
from infophase.files.free_flags import free_rows
from infophase.files.limits import FINEST_RESOLUTION
from infophase.files.table import ReadOptions, Table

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
        if (s_squared[kept] > FINEST_RESOLUTION**-2).any():
            raise InfophaseError(
                f"has reflections beyond the limit of {FINEST_RESOLUTION} A, so the cell or an "
                "index is probably wrong; give unit_cell or d_min."
            )
    rejected = dict(+counts)
    if not usable.any():
        reasons = ", ".join(f"{n:,} {reason.replace('_', ' ')}" for reason, n in rejected.items())
        raise InfophaseError(
            f"no usable reflection is left ({reasons or 'there are no rows'}); "
            "check the file, labels, d_min and d_max."
        )
    return usable, rejected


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
    present = np.any([_is_present(half, chosen.is_amplitude) for half in halves], axis=0)
    positive = np.any([_is_valid(half, chosen.is_amplitude) for half in halves], axis=0)
    usable, rejected = usable_rows(table, present, positive, options)
    rows = slice(None) if usable.all() else usable
    grouping = _Grouping(symmetry, table.hkl[rows], rows, symmetry.reduce(table.hkl[rows]))
    reduction, notes, warnings = grouping.reduction, list(table.notes), list(table.warnings)

    measured = grouping.usable(chosen)
    if chosen.is_amplitude:
        measured, were_french_wilson = grouping.as_intensities(measured)
        warnings.append(_amplitudes_notice(were_french_wilson))
    mean = grouping.mean(measured)
    plus, minus = _anomalous(chosen, measured, grouping)
    own_amplitudes = companion(chosen, MEAN_F) or companion(chosen, PAIR_F)
    free, note = free_rows(table)
    data = Intensities(
        grouping.reflections,
        mean.value,
        mean.sigma,
        None if free is None else np.bincount(reduction.index, free[rows]) > 0,
        plus,
        minus,
        own_amplitudes and grouping.mean(grouping.usable(own_amplitudes)),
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


def _is_present(measured: Measured, is_amplitude: bool) -> Bools:
    finite = np.isfinite(measured.value) & np.isfinite(measured.sigma)
    return finite & (measured.value >= 0) if is_amplitude else finite


def _is_valid(measured: Measured, is_amplitude: bool = False) -> Bools:
    return _is_present(measured, is_amplitude) & (measured.sigma > 0)


def _amplitudes_notice(were_french_wilson: bool) -> Notice:
    how = "by undoing French and Wilson's method" if were_french_wilson else "by squaring"
    return Notice(
        "amplitudes_only",
        f"The input is amplitudes. Intensities were recovered {how}, so the bits and "
        "likelihoods are an estimate; use the original intensities if you have them.",
    )


@dataclass(frozen=True, eq=False)
class _Grouping:
    """A table's usable rows, sorted into unique reflections."""

    symmetry: Symmetry
    hkl: Ints  # of the usable rows
    rows: Bools | slice
    reduction: Reduction

    @cached_property
    def reflections(self) -> Reflections:
        return Reflections(self.symmetry, self.reduction.hkl)

    def usable(self, columns: ColumnSet) -> list[Measured]:
        """The columns' values in the usable rows, NaN where they are not measurements."""
        halves = [half.select(self.rows) for half in columns.measured]
        return [_only(half, _is_valid(half, columns.is_amplitude)) for half in halves]

    def as_intensities(self, amplitudes: list[Measured]) -> tuple[list[Measured], bool]:
        from infophase.wilson.amplitudes import intensities_from_amplitudes

        both = _joined(amplitudes)
        valid = np.isfinite(both.value)
        reflections = Reflections(self.symmetry, np.tile(self.hkl, (len(amplitudes), 1))[valid])
        found, were_french_wilson = intensities_from_amplitudes(reflections, both.select(valid))
        both.value[valid], both.sigma[valid] = found.value, found.sigma
        halves = np.arange(len(valid)).reshape(len(amplitudes), -1)
        return [both.select(half) for half in halves], were_french_wilson

    def mean(self, halves: list[Measured]) -> Measured:
        n = len(self.reflections)
        if len(halves) == 1 and len(self.hkl) == n:  # nothing to merge
            value, sigma = np.empty((2, n))
            value[self.reduction.index] = halves[0].value
            sigma[self.reduction.index] = halves[0].sigma
            return Measured(value, sigma)
        side, measured = self._distinct(halves)
        return weighted_mean(side // 2, measured.value, measured.sigma, n)

    def friedel_means(self, halves: list[Measured]) -> tuple[Measured, Measured]:
        """I(+) and I(-) in the asymmetric unit's sense."""
        side, measured = self._distinct(halves)
        n = len(self.reflections)
        means = weighted_mean(side, measured.value, measured.sigma, 2 * n)
        plus = 2 * np.arange(n)
        return means.select(plus), means.select(plus + ~self.reflections.centric)

    def _distinct(self, halves: list[Measured]) -> tuple[Ints, Measured]:
        """Each measurement and its side (twice its reflection, plus 1 for I(-)).

        An exact copy, such as a centric reflection's second column, is no new measurement.
        """
        index, minus = self.reduction.index, self.reduction.minus
        sides = [2 * index + minus, 2 * index + (~minus & ~self.reflections.centric[index])]
        side, measured = np.concatenate(sides[: len(halves)]), _joined(halves)
        keep = np.isfinite(measured.value)
        shared = np.flatnonzero(np.bincount(side)[side] > 1)
        keys = np.array([measured.sigma[shared], measured.value[shared], side[shared]])
        order = np.lexsort(keys)
        keep[shared[order[1:]][(np.diff(keys[:, order]) == 0).all(axis=0)]] = False
        return side[keep], measured.select(keep)


def _joined(halves: list[Measured]) -> Measured:
    return Measured(*np.concatenate([[half.value, half.sigma] for half in halves], axis=1))


def _only(measured: Measured, where: Bools) -> Measured:
    if where.all():
        return measured
    return Measured(
        np.where(where, measured.value, np.nan), np.where(where, measured.sigma, np.nan)
    )


def _anomalous(
    chosen: ColumnSet, measured: list[Measured], grouping: _Grouping
) -> tuple[Measured, Measured] | tuple[None, None]:
    """I(+) and I(-): from their own columns, F(+) and F(-), F and DANO, or separate rows."""
    if len(measured) == 2:
        halves = measured
    elif pairs := companion(chosen, PAIR_I):
        halves = grouping.usable(pairs)
    elif pairs := companion(chosen, PAIR_F):
        halves = grouping.as_intensities(grouping.usable(pairs))[0]
    elif from_differences := _from_differences(chosen, grouping):
        halves = from_differences
    elif len(grouping.hkl) > len(grouping.reflections):
        halves = measured
    else:
        return None, None
    plus, minus = grouping.friedel_means(halves)
    return (plus, minus) if (np.abs(plus.value - minus.value) > 0).any() else (None, None)


def _from_differences(chosen: ColumnSet, grouping: _Grouping) -> list[Measured] | None:
    """The squares of F + DANO/2 and F - DANO/2. ISYM says which mate was seen alone."""
    amplitudes = companion(chosen, MEAN_F)
    if amplitudes is None:
        return None
    columns = chosen.table.columns
    after = columns[columns.index(amplitudes.columns[1]) + 1 :]
    types = "".join(column.mtz_type for column in after)
    found = re.match("([^F]*?)DQ(?:[^FD]*?(Y))?", types)
    if found is None:
        return None
    difference, spread = (c.values[grouping.rows] for c in after[found.end(1) :][:2])
    isym = after[found.start(2)].values[grouping.rows] if found[2] else np.zeros(len(spread))
    (mean,) = grouping.usable(amplitudes)
    paired = np.isfinite(difference) & np.isfinite(spread) & (spread > 0) & (isym == 0)
    centric = grouping.reflections.centric[grouping.reduction.index]
    paired &= ~centric
    sigma = np.where(paired, spread / np.sqrt(2), mean.sigma)
    halves = []
    for sign, alone in ((1, 1), (-1, 2)):
        amplitude = np.maximum(mean.value + sign * np.where(paired, difference, 0) / 2, 0)
        square = Measured(amplitude**2, sigma * np.sqrt(4 * amplitude**2 + 2 * sigma**2))
        halves.append(_only(square, paired | centric | (isym == alone)))
    return halves
