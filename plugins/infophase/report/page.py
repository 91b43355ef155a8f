"""What a report holds. One description gives both the log and the HTML page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    """Columns as (heading, format, values), such as ("d_min", ".2f", shells.d_min)."""

    columns: Sequence[tuple[str, str, Any]]
    in_log: bool = True

    @property
    def headings(self) -> list[str]:
        return [heading for heading, _, _ in self.columns]

    @property
    def numeric(self) -> list[bool]:
        """Which columns are set flush right: those with a format."""
        return [bool(spec) for _, spec, _ in self.columns]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        """The cells as text, with a dash for None and NaN."""
        cells = [
            ["-" if value is None or value != value else format(value, spec) for value in values]
            for _, spec, values in self.columns
        ]
        return list(zip(*cells, strict=True))


@dataclass(frozen=True)
class Plot:
    """A picture for the page only. `draw` is given an empty figure, and only if there is a page."""

    caption: str
    draw: Callable[["Figure"], None]
    height: float = 3.2  # inches; every figure is 9.6 wide


@dataclass(frozen=True)
class Link:
    text: str
    file_name: str  # in the page's own folder


@dataclass(frozen=True)
class Section:
    title: str
    items: Sequence[str | Table | Plot | Link]  # a string is a paragraph


@dataclass(frozen=True)
class Report:
    subject: str  # usually the input's name
    verdict: Sequence[str]  # the answer, a sentence each; the first is the headline
    sections: Sequence[Section]
