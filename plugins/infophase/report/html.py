"""A report as one self-contained page."""

from collections.abc import Sequence

import jinja2

from infophase import __version__
from infophase.core.errors import Notice
from infophase.report.page import Plot, Report
from infophase.report.plots import render_plot


def render_html(program: str, report: Report, warnings: Sequence[Notice]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("infophase.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["plot"] = lambda item: isinstance(item, Plot)
    return environment.get_template("report.html").render(
        program=program, version=__version__, report=report, warnings=warnings, picture=render_plot
    )
