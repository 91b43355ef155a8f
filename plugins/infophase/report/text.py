"""A report as the log."""

import textwrap
from collections.abc import Sequence

from infophase.core.errors import Notice
from infophase.report.page import Link, Plot, Report, Table

_WIDTH = 79


def render_text(report: Report, warnings: Sequence[Notice]) -> str:
    """The sections, then the verdict and warnings, which a terminal leaves in view."""
    blocks = []
    for section in report.sections:
        items = [text for item in section.items if (text := _item(item))]
        if items:
            blocks.append("\n".join([_heading(section.title), *items]))
    verdict = [_wrap(line) for line in report.verdict]
    blocks.append("\n".join([_heading(f"Verdict: {report.subject}"), *verdict]))
    if warnings:
        blocks.append("\n".join(_wrap(f"WARNING: {notice.message}") for notice in warnings))
    return "\n\n".join(blocks) + "\n"


def _item(item: str | Table | Plot | Link) -> str:
    if isinstance(item, Table):
        return _table(item) if item.in_log else ""
    if isinstance(item, Plot):
        return ""
    return item.text if isinstance(item, Link) else _wrap(item)


def _heading(title: str) -> str:
    return f"{title}\n{'-' * min(len(title), _WIDTH)}"


def _wrap(paragraph: str) -> str:
    return textwrap.fill(
        paragraph, _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )


def _table(table: Table) -> str:
    rows = [table.headings, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{'>' if right else '<'}{w}" for right, w in zip(table.numeric, widths, strict=True)]
    return "\n".join(("  " + "  ".join(map(format, row, specs))).rstrip() for row in rows)
