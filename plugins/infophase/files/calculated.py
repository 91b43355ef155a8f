"""Finding a model's calculated structure factors among a file's columns."""

import re
from itertools import pairwise
from pathlib import Path

from infophase.files.access import naming
from infophase.files.columns import find_column
from infophase.files.reflections import read_tables
from infophase.files.table import ReadOptions

_WITH_SOLVENT = re.compile(r"(?i)ALL|MODEL")
# Any other pair may be map coefficients, which hold the observations and would score absurdly.
_CALCULATED = re.compile(r"(?i)^F[-_]?(C|MODEL|TRUE)")


def calculated_labels(path: Path, options: ReadOptions, named: list[str]) -> list[str] | None:
    """The `named` columns, or else a model's amplitude and phase, with solvent for preference."""
    with naming(path):
        tables = read_tables(path, options)
    if named:
        found = any(all(find_column(table, name) for name in named) for table in tables)
        return named if found else None
    pairs = [
        [amplitude.label, phase.label]
        for table in tables
        for amplitude, phase in pairwise(table.columns)
        if (amplitude.mtz_type, phase.mtz_type) == ("F", "P")
        and _CALCULATED.search(amplitude.label)
    ]
    return min(pairs, key=lambda pair: not _WITH_SOLVENT.search(pair[0]), default=None)
