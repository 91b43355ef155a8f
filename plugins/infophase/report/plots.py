"""The look that all plots share. matplotlib is imported only when one is drawn."""

import base64
import io
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from infophase.core.arrays import Floats
from infophase.report.page import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, PURPLE, GREY = "#1f6fb2", "#d9730d", "#2a9d6f", "#8e5bb5", "#7a8692"
_WIDTH = 9.6  # inches
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # a fixed place saves measuring every label
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # users' names stay text
    "text.hinting": "none",
}


def render_plot(plot: Plot) -> str:
    """The plot as a PNG, in base 64."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.rcsetup import cycler

    colours = cycler(color=[BLUE, ORANGE, GREEN, PURPLE, GREY])
    picture = io.BytesIO()
    with matplotlib.rc_context({**_STYLE, "axes.prop_cycle": colours}), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # an empty range, or a glyph not in the font
        figure = Figure(figsize=(_WIDTH, plot.height), dpi=125)
        plot.draw(figure)
        figure.savefig(picture, format="png", pil_kwargs={"compress_level": 2})
    return base64.b64encode(picture.getvalue()).decode()


def panels(figure: "Figure", columns: int = 1, rows: int = 1, right: float = 0.15) -> list["Axes"]:
    """A grid of axes with fixed margins (`right` is in inches): automatic layout is slow."""
    width, height = figure.get_size_inches()
    left, bottom, top = 0.7, 0.5, 0.3
    across, down = (width - left - right + 0.8) / columns - 0.8, height / rows - bottom - top
    margins = {
        "left": left / width,
        "right": 1 - right / width,
        "bottom": bottom / height,
        "top": 1 - top / height,
        "wspace": 0.8 / across,
        "hspace": (bottom + top) / down,
    }
    return list(figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins).flat)


def resolution_axis(axes: "Axes", s_squared_max: float) -> None:
    """Label in A an x axis that is drawn in 1/d^2."""
    spacings = np.linspace(0.04, 0.98, 6) ** -0.5 / np.sqrt(s_squared_max)
    labels = [f"{d:.3g}" if d < 2 or d >= 100 else f"{d:.2g}" for d in spacings]
    axes.set_xticks([float(label) ** -2 for label in labels], labels)
    axes.set(xlim=(0, 1.02 * s_squared_max), xlabel="resolution (Å)")


def log_axis(axes: "Axes", which: str, low: float, high: float) -> None:
    """Make axis "x" or "y" logarithmic, with plain labels: the usual ones need mathtext."""
    decades: Floats = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    if high < 50 * low:
        decades = np.outer(decades, (1, 2, 5)).ravel()
    ticks = decades[(decades >= low) & (decades <= high)]
    ticks = ticks[:: 1 + len(ticks) // 8]
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    axis.set_ticks([], minor=True)
    axes.set(**{f"{which}lim": (low, high)})
