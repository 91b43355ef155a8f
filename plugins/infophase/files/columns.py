"""Finding the observations among a file's columns, and choosing between them."""

import re
from dataclasses import dataclass

import numpy as np

from infophase.core.errors import InfophaseError, Notice
from infophase.core.reflections import Measured
from infophase.files.cells import cells_agree
from infophase.files.table import BASE_DATASET, Column, Dataset, Table, same_wavelength

# The kinds of observation, the preferred first, by the MTZ types of their columns.
MEAN_I, PAIR_I, MEAN_F, PAIR_F = KINDS = ("JQ", "KMKM", "FQ", "GLGL")
_PATTERN = re.compile("[KJ][MQ][KJ][MQ]|[GF][LQ][GF][LQ]|KK[MQ][MQ]|GG[LQ][LQ]|[JK][QM]|[FG][QL]")
_ASSUMED_ERROR = 0.01
_PLUS, _MINUS = re.compile(r"(?i)\+|plus"), re.compile(r"(?i)\(-\)|-$|minus")
_CALCULATED = re.compile(
    r"(?i)[FI][-_]?(C(_ALL.*)?$|CALC|MODEL|MASK|PART|EFF)|(DEL)?FWT|2?FOFCWT|.*_FW(_infophase)?$"
)


@dataclass(frozen=True, eq=False)
class ColumnSet:
    """A value and its sigma, or those of both Friedel mates."""

    table: Table
    kind: str
    columns: tuple[Column, ...]

    @property
    def labels(self) -> str:
        return ",".join(column.label for column in self.columns)

    @property
    def dataset(self) -> Dataset:
        return self.columns[0].dataset

    @property
    def is_amplitude(self) -> bool:
        return self.kind in (MEAN_F, PAIR_F)

    @property
    def measured(self) -> list[Measured]:
        """One item, or two for Friedel pairs."""
        values = [np.asarray(column.values, dtype=float) for column in self.columns]
        return [Measured(*values[start : start + 2]) for start in range(0, len(values), 2)]


def column_sets(table: Table) -> list[ColumnSet]:
    """Every value that is followed by its sigma, in the file's order."""
    types = "".join(column.mtz_type for column in table.columns)
    sets, position = [], 0
    while match := _PATTERN.search(types, position):
        columns = table.columns[match.start() : match.end()]
        if match[0][:2] in ("KK", "GG"):  # both values, then both sigmas
            columns = [columns[place] for place in (0, 2, 1, 3)]
        elif len(columns) == 4 and match[0] not in KINDS and not _are_mates(columns[0], columns[2]):
            columns = columns[:2]
        sets.append(_column_set(table, columns, is_amplitude=match[0][0] in "FG"))
        position = match.start() + len(columns)
    return sets


def _are_mates(plus: Column, minus: Column) -> bool:
    return bool(_PLUS.search(plus.label) and _MINUS.search(minus.label))


def _column_set(table: Table, columns: list[Column], is_amplitude: bool) -> ColumnSet:
    if len(columns) == 4 and _are_mates(columns[2], columns[0]):
        columns = columns[2:] + columns[:2]
    return ColumnSet(table, KINDS[2 * is_amplitude + (len(columns) == 4)], tuple(columns))


def _has_sigmas(column: Column) -> bool:
    return bool((column.values[::1000] > 0).any() or (column.values > 0).any())  # a sample is quick


def _observed_sets(table: Table) -> list[ColumnSet]:
    return [
        found
        for found in column_sets(table)
        if not _CALCULATED.match(found.columns[0].label)
        and any(_has_sigmas(column) for column in found.columns[1::2])
    ]


def companion(chosen: ColumnSet, kind: str) -> ColumnSet | None:
    """The same measurements in another form: the nearest such columns of the same data set."""
    if chosen.kind == kind:
        return chosen
    sets = [s for s in _observed_sets(chosen.table) if s.dataset == chosen.dataset]
    own = [s.labels for s in sets if s.kind == chosen.kind]
    others = [s for s in sets if s.kind == kind]
    if len(own) > 1 and len(others) != len(own):  # several crystals under one name
        return others[0] if len(others) == 1 and own[0] == chosen.labels else None
    place = own.index(chosen.labels) if chosen.labels in own else 0
    return others[place] if others else None


def difference_columns(chosen: ColumnSet) -> list[Column]:
    """DANO, SIGDANO and perhaps ISYM, if they follow the amplitudes that go with these columns."""
    amplitudes = companion(chosen, MEAN_F)
    if amplitudes is None:
        return []
    after = chosen.table.columns[chosen.table.columns.index(amplitudes.columns[0]) + 1 :]
    found = re.match("[^F]*?(D)(Q)(?:[^FD]*?(Y))?", "".join(column.mtz_type for column in after))
    return [after[found.start(group)] for group in (1, 2, 3) if found[group]] if found else []


def named_tables(tables: list[Table], names: list[str]) -> tuple[list[Table], list[str]]:
    """The tables that `labels` picks (all, if it names none), and its remaining words."""
    picked = [table for table in tables if table.name in names]
    return picked or tables, [n for n in names if all(n != table.name for table in picked)]


def find_column(table: Table, name: str) -> Column | None:
    return table.column(name) or next((c for c in table.columns if c.is_named(name)), None)


def choose_columns(tables: list[Table], names: list[str]) -> tuple[ColumnSet, list[Notice]]:
    """The observations to use: those named, or else the best kind that the file has."""
    all_sets = [found for table in tables for found in _observed_sets(table)]
    in_tables = len(tables) > 1

    def listed(sets: list[ColumnSet]) -> str:
        prefixes = [f"{s.table.name}," if in_tables else "" for s in sets]
        return " or ".join(f'labels="{p}{s.labels}"' for p, s in zip(prefixes, sets, strict=True))

    tables, names = named_tables(tables, names)
    if names:
        sets = [found for table in tables if (found := _named_set(table, names))]
        if not sets:
            remedy = f"choose {listed(all_sets)}" if all_sets else _present(tables)
            raise InfophaseError(f"labels={','.join(names)} names no values with sigmas; {remedy}.")
    else:
        sets = [found for found in all_sets if found.table in tables]
        if not sets:
            raise InfophaseError(
                f"has no observed intensities or amplitudes with sigmas ({_present(tables)}); "
                "give the file that data processing wrote."
            )
    sets = [found for found in sets if found.table.scan is None] or sets
    sets.sort(key=lambda found: KINDS.index(found.kind))
    best, *others = sets
    if best.table.scan is not None:  # IPR and I are two estimates from one measurement
        others = [found for found in others if found.table is not best.table]
    if any(_are_different_experiments(best, other) for other in others):
        choices = {(id(s.table), s.dataset): s for s in reversed(sets)}
        raise InfophaseError(
            "holds data from more than one crystal or wavelength; choose "
            f"{listed([found for found in sets if found in choices.values()])}."
        )
    rivals = [found for found in others if found.kind == best.kind]
    if not rivals:
        return best, []
    message = f"Used the first of several like columns, {best.labels}; or give {listed(rivals)}."
    return best, [Notice("several_column_sets", message)]


def without_sigmas(tables: list[Table], names: list[str]) -> tuple[ColumnSet, list[Notice]] | None:
    """Values that have no sigmas, given small ones; None if there are better columns."""
    tables, names = named_tables(tables, names)
    for table in tables:
        if _named_set(table, names) if names else _observed_sets(table):
            return None
    for table in tables:
        for column in table.columns:
            wanted = column.is_named(names[0]) if names else not _CALCULATED.match(column.label)
            size = np.abs(column.values, dtype=float)
            if wanted and column.mtz_type in "JF" and np.isfinite(size).any():
                values = _ASSUMED_ERROR * (size + _ASSUMED_ERROR * np.nanmedian(size))
                sigma = Column("assumed sigmas", "Q", values, column.dataset)
                message = (
                    f"{column.label} has no sigmas; errors of {_ASSUMED_ERROR:.0%} are assumed."
                )
                found = _column_set(table, [column, sigma], is_amplitude=column.mtz_type == "F")
                return found, [Notice("no_sigmas", message)]
    return None


def _present(tables: list[Table]) -> str:
    labels = dict.fromkeys(column.label for table in tables for column in table.columns)
    return f"its columns are {', '.join(labels) or 'only H, K and L'}"


def _named_set(table: Table, names: list[str]) -> ColumnSet | None:
    """One name stands for its whole set; two or four are taken as given, wherever they are."""
    columns = [column for name in names if (column := find_column(table, name))]
    if len(columns) < len(names):
        return None
    for found in column_sets(table):
        if all(column in found.columns for column in columns):
            return found
    types = "".join(column.mtz_type for column in columns)
    if re.fullmatch("([JK][QMR]){1,2}|([FG][QLR]){1,2}", types):
        return _column_set(table, columns, is_amplitude=types[0] in "FG")
    return None


def _are_different_experiments(first: ColumnSet, second: ColumnSet) -> bool:
    one, other = first.dataset, second.dataset
    if first.table is not second.table:
        return not (
            one.crystal == other.crystal
            and same_wavelength(first.table.wavelength, second.table.wavelength)
            and cells_agree(first.table.symmetry, second.table.symmetry, tolerance=0.002)
        )
    if one == other or BASE_DATASET.name in (one.name, other.name):
        return False
    same_crystal = one.crystal == other.crystal and same_wavelength(
        one.wavelength, other.wavelength
    )
    return first.kind == second.kind or not same_crystal
