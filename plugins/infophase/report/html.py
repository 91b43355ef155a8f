"""A report as one self-contained page."""

import re
from collections.abc import Sequence

import jinja2

from infophase import __version__
from infophase.core.errors import Notice
from infophase.report.page import Report
from infophase.report.plots import render_plot


def _with_units(text: object) -> object:
    """The log is ASCII; the page can show angstroms as they are written."""
    if not isinstance(text, str) or len(text) > 2000:
        return text
    return re.sub(r"(?<=\d )A(?=$|[ ,:;)]|\.(?!\w))|(?<=\()A(?=\))", "Å", text.replace("A^2", "Å²"))


def render_html(program: str, report: Report, warnings: Sequence[Notice]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("infophase.report", "."),
        autoescape=True,
        finalize=_with_units,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        program=program, version=__version__, report=report, warnings=warnings, picture=render_plot
    )
