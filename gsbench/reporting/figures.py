"""Draws a chart with matplotlib, at the size of a paper's figure."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, ScalarFormatter

from gsbench.analysis.wording import number
from gsbench.reporting.chart import GREY, Chart, Trace, suits_log

_DASHES = {"solid": "-", "dash": "--", "dashdot": "-.", "dot": ":"}
_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "grid.linewidth": 0.6,
    "xtick.minor.size": 0,
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
    "svg.hashsalt": "gsbench",
    "text.usetex": False,
}
_WIDTH, _PLOT_HEIGHT, _LEGEND_ROW = 5.5, 3.4, 0.19
_CHARACTERS_ACROSS = 80


def _draw(axes: Axes, trace: Trace, chart: Chart) -> Any:
    colour = trace.style.colour
    if trace.shades is not None:
        scale = LogNorm() if suits_log(trace.shades) else None
        cells = axes.scatter(trace.x, trace.y, 45, trace.shades, marker="s", cmap="viridis_r", norm=scale, zorder=3)
        axes.figure.colorbar(cells, ax=axes).set_label(chart.shade_label, parse_math=False)
        return cells
    if trace.kind in ("points", "crosses"):
        marker, size = ("x", 5) if trace.kind == "crosses" else ("o", 3)
        return axes.plot(
            trace.x, trace.y, marker, color=colour, markersize=size, alpha=0.8, clip_on=False, in_layout=False
        )[0]
    if trace.band:
        axes.fill_between(trace.x, *trace.band, color=colour, alpha=0.15, linewidth=0)
    extra: Any = {"steps": {"drawstyle": "steps-post"}, "marked": {"marker": "o", "markersize": 3}}.get(trace.kind, {})
    return axes.plot(trace.x, trace.y, color=colour, linestyle=_DASHES[trace.style.dash], linewidth=1.4, **extra)[0]


def _label_log_ticks(axis: Axis) -> None:
    """On a short log axis matplotlib labels the minor ticks too, and they run into one another."""
    low, high = axis.get_view_interval()
    if high > 300 * low:
        return
    axis.set_minor_formatter(NullFormatter())
    if high > 5 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(lambda value, _: number(value))
    else:
        axis.set_major_locator(MaxNLocator(5))
        axis.set_major_formatter(ScalarFormatter())


def _figure(chart: Chart) -> Figure:
    names = [textwrap.fill(trace.name, _CHARACTERS_ACROSS - 8) for trace in chart.traces if trace.in_legend]
    names += ["target"] * (chart.level is not None)
    columns = max(1, min(4, _CHARACTERS_ACROSS // (max(map(len, names), default=0) + 8)))
    lines = -(-sum(name.count("\n") + 1 for name in names) // columns)
    figure = Figure((_WIDTH, _PLOT_HEIGHT + _LEGEND_ROW * lines), layout="constrained")
    axes = figure.add_subplot(xscale="log" if chart.x_log else "linear", yscale="log" if chart.y_log else "linear")
    drawn = [_draw(axes, trace, chart) for trace in chart.traces]
    handles = [handle for handle, trace in zip(drawn, chart.traces, strict=True) if trace.in_legend]
    if chart.level is not None:
        handles.append(axes.axhline(chart.level, color=GREY.colour, linestyle=":", linewidth=1))
    if chart.y_range:
        axes.set_ylim(*chart.y_range)
    if not chart.x_log:
        axes.margins(x=0.01)
        axes.locator_params("x", nbins=6)
        axes.xaxis.set_major_formatter(lambda value, _: number(value, 5))
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            _label_log_ticks(axis)
    axes.set_title(textwrap.fill(chart.title, _CHARACTERS_ACROSS - 10), parse_math=False, fontsize=9, pad=8)
    axes.set_xlabel(chart.x_label, parse_math=False)
    axes.set_ylabel(chart.y_label, parse_math=False)
    if handles:  # Below the axes, where it can hide nothing.
        legend = figure.legend(handles, names, loc="outside lower center", ncols=columns, frameon=False, fontsize=8)
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def render(chart: Chart, formats: Sequence[str]) -> dict[str, bytes]:
    images = {}
    with matplotlib.rc_context(_STYLE):
        figure = _figure(chart)
        for suffix in formats:
            content = io.BytesIO()
            figure.savefig(content, format=suffix, dpi=200)
            figure.set_layout_engine("none")  # The first format has settled the layout.
            images[suffix] = content.getvalue()
    return images
