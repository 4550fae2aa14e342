"""Lays charts out as one figure, at the size at which a paper prints it."""

import io
import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib import rcParams, rcParamsDefault
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from gsbench.core.errors import InputError, suggest
from gsbench.reporting.charts.chart import Chart
from gsbench.reporting.figures.drawing import LegendEntry, draw, spelled
from gsbench.reporting.figures.options import WIDTHS, FigureOptions, inches
from gsbench.reporting.formula import Formula, Label

RcParams = dict[Any, Any]

_STYLE: RcParams = {
    "font.size": 8,
    "axes.titlesize": "medium",
    "axes.titlepad": 4,
    "axes.labelpad": 2,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "figure.titlesize": "medium",
    "grid.color": "#999999",
    "grid.alpha": 0.25,
    "grid.linewidth": 0.5,
    "legend.borderpad": 0.1,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    **{f"{axis}tick.{key}": 0.6 for axis in "xy" for key in ("major.width", "minor.width")},
    **{f"{axis}tick.major.{key}": 2.5 for axis in "xy" for key in ("size", "pad")},
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
    "svg.hashsalt": "gsbench",
}
_NARROWEST_PANEL = 1.6
_MOST_CHARACTERS_PER_INCH = 24
_CHARACTER_WIDTH = 0.56 / 72
"""In inches, per point of font size."""


def style_settings(styles: Sequence[str]) -> RcParams:
    """gsbench's style, under whatever the user has changed in matplotlib, under the named `styles`."""
    with matplotlib.rc_context():
        # The user's file may choose what is also matplotlib's default, such as no grid.
        chosen = matplotlib.rc_params_from_file(matplotlib.matplotlib_fname(), use_default_template=False)
        untouched = [key for key in _STYLE if key not in chosen and rcParams[key] == rcParamsDefault[key]]
        rcParams.update({key: _STYLE[key] for key in untouched})
        for style in styles:
            try:
                matplotlib.style.use(style)
            except OSError:
                names = suggest(style, matplotlib.style.available)
                raise InputError(f"--style: '{style}' is neither a matplotlib style nor a file. {names}") from None
        return {key: rcParams[key] for key in rcParams if key != "backend"}  # Asking for that would load one.


def _wrapped(text: str, width: float, font: str | float) -> str:
    size = FontProperties(size=font).get_size_in_points()
    return textwrap.fill(text, max(8, int(width / (_CHARACTER_WIDTH * size))), break_on_hyphens=False)


def _legend_text(label: Label, width: float, size: float) -> str:
    if isinstance(label, Formula):
        return spelled(label)
    return "\n".join(map(spelled, _wrapped(label, width - 0.4, size).splitlines()))


def _add_legend(figure: Figure, entries: dict[Label, LegendEntry]) -> None:
    """Below the axes, where it can hide nothing, in as many columns as fit. A long one is set a little smaller."""
    width, height = figure.get_size_inches()
    handles = [entry.handle for entry in entries.values()]
    usual = FontProperties(size=rcParams["legend.fontsize"]).get_size_in_points()
    rows = math.ceil(sum(len(str(name)) + 6 for name in entries) / (width * _MOST_CHARACTERS_PER_INCH))
    while True:
        size = usual * 7 / 8 if rows > 3 else usual
        names = [_legend_text(name, width, size) for name in entries]
        look: RcParams = {"ncols": math.ceil(len(names) / rows), "fontsize": size}
        legend = figure.legend(handles, names, loc="outside lower center", **look)
        extent = legend.get_window_extent()
        if extent.width <= width * figure.dpi or rows >= len(names):
            break
        legend.remove()
        rows += 1
    figure.set_size_inches(width, height + extent.height / figure.dpi)


def _size(panels: int, options: FigureOptions) -> tuple[float, float | None]:
    """The figure's width, and the height of a row of panels if the user chose one."""
    width = WIDTHS["column" if panels == 1 else "page"]
    height = None
    if rcParams["figure.figsize"] != rcParamsDefault["figure.figsize"] and options.width is None:
        width, height = rcParams["figure.figsize"]
    return (
        width if options.width is None else inches("--width", options.width),
        height if options.height is None else inches("--height", options.height),
    )


def layout(charts: Sequence[Chart], options: FigureOptions) -> Figure:
    """`charts` as panels with one legend. Panels always carry their titles, which tell them apart."""
    width, height = _size(len(charts), options)
    rows = math.ceil(len(charts) / max(1, int(width / _NARROWEST_PANEL)))
    columns = math.ceil(len(charts) / rows)
    titled = options.titles or len(charts) > 1
    mark_rows = max(len(chart.mark_rows) for chart in charts)
    height = height or min(max(0.62 * width / columns, 1.5), 3.0) + 0.15 * titled + 0.08 * mark_rows
    figure = Figure((width, height * rows), layout="constrained")
    entries = []
    for place, chart in enumerate(charts):
        title = _wrapped(chart.title, width / columns - 0.5, rcParams["axes.titlesize"]) if titled else ""
        axes = figure.add_subplot(rows, columns, place + 1)
        entries += draw(axes, chart, title, mark_rows)
        if place % columns and chart.y_label == charts[place - 1].y_label:
            axes.set_ylabel("")
    if entries:
        entries.sort(key=lambda entry: entry.is_key)
        _add_legend(figure, {entry.full_name if len(charts) == 1 else entry.name: entry for entry in entries})
    return figure


def render(
    charts: Sequence[Chart], formats: Sequence[str], options: FigureOptions, settings: RcParams
) -> tuple[float, dict[str, bytes]]:
    """The figure's width, and its file in each of `formats`. `settings` bring the user's style to a worker."""
    images = {}
    with matplotlib.rc_context(settings):
        try:
            figure = layout(charts, options)
            for suffix in formats:
                content = io.BytesIO()
                figure.savefig(content, format=suffix)
                figure.set_layout_engine("none")  # The first format has settled the layout.
                images[suffix] = content.getvalue()
        except (RuntimeError, OSError) as error:
            if not rcParams["text.usetex"]:
                raise
            cause = " ".join(re.findall(r"^! .*\n.*", str(error), re.MULTILINE)[:1]).replace("\n", "") or error
            raise InputError(f"your matplotlib style sets text.usetex, and LaTeX failed: {cause}") from None
    return figure.get_figwidth(), images
