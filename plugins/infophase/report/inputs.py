"""The section that says what was read."""

from collections.abc import Mapping, Sequence

from infophase.core.symmetry import Symmetry
from infophase.report.page import Section


def input_section(symmetry: Symmetry, notes: Sequence[str], rejected: Mapping[str, int]) -> Section:
    cell = " ".join(f"{value:.2f}" for value in symmetry.parameters)
    items = [*notes, f"Space group {symmetry.symbol}, cell {cell}."]
    if counts := [f"{reason.replace('_', ' ')} {n:,}" for reason, n in rejected.items() if n]:
        items.append(f"Rows left out: {'; '.join(counts)}.")
    return Section("Input", items)
