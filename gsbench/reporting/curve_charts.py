"""Charts of runs against their cost."""

import math
from collections.abc import Sequence

import numpy as np

from gsbench.analysis.curves import band, cost_to_target
from gsbench.analysis.groups import Section, higher_is_better
from gsbench.analysis.summary import Row
from gsbench.reporting.chart import Chart, Palette, Trace, padded, suits_log
from gsbench.results.record import cost_column

_MOST_POINTS = 400
_NAMES = {
    "grad_norm": "full gradient norm",
    "norm": "norm before clipping",
    "clipped": "share of steps clipped",
    "step_length": "effective step length",
}


def _legend(row: Row) -> str:
    return row.group.name + (f" ({row.diverged}/{row.runs} diverged)" if row.diverged else "")


def _thinned(length: int) -> np.ndarray:
    return np.unique(np.linspace(0, length - 1, min(length, _MOST_POINTS + 1)).round().astype(int))


def _axis_values(rows: Sequence[Row], metric: str, unit: str) -> np.ndarray:
    """What the axis must show: the runs that finished, and where every run began."""
    values = [run.curve[metric][: 2 if metric in _NAMES else 1] for row in rows for run in row.group.measured[:1]]
    for row in rows:
        if finished := [run for run in row.group.runs if run.status == "ok"]:
            values += band(finished, metric, unit)[1:]
    joined = np.concatenate(values)
    return np.asarray(joined[np.isfinite(joined)])


def _clipped_share(row: Row, unit: str, palette: Palette) -> Trace:
    """A mean over seeds and nearby steps, since at a single step it is 0 or 1."""
    runs = row.group.measured
    cost = max((run.curve[cost_column(unit)] for run in runs), key=len)[1:]
    shares = np.full((len(runs), len(cost)), np.nan)
    for line, run in zip(shares, runs, strict=True):
        own = run.curve.get("clipped", np.zeros(0))[1:]
        line[: len(own)] = own
    windows = np.array_split(np.arange(len(cost)), min(50, len(cost)))
    means = np.array([np.ma.masked_invalid(shares[:, window]).mean() for window in windows], float)
    return Trace(_legend(row), cost[[window[-1] for window in windows]], means, palette[row.group.name])


def curve_chart(section: Section, rows: Sequence[Row], metric: str, unit: str, palette: Palette) -> Chart | None:
    """The median over seeds, in a band from the first to the third quartile."""
    rows = [row for row in rows if row.group.measured and all(metric in run.curve for run in row.group.measured)]
    if not rows:
        return None
    chart = Chart(f"{metric}-{unit}", section.title, unit, _NAMES.get(metric, metric.replace("_", " ")))
    if metric == "clipped":
        chart.traces, chart.y_range = [_clipped_share(row, unit, palette) for row in rows], (-0.03, 1.03)
        return chart
    optimum = section.first.optimum if metric == "objective" else None
    offset = optimum or 0.0
    if optimum is not None:
        chart.y_label = "objective − optimum"
    if section.target and section.target.metric == metric:
        chart.level = section.target.value - offset
    values = np.append(_axis_values(rows, metric, unit) - offset, [] if chart.level is None else chart.level)
    if not len(values):
        return None
    chart.y_log = values.min() >= 0 and not higher_is_better(metric) and suits_log(values[values > 0])
    bottom, top = chart.y_range = padded(values[values > 0] if chart.y_log else values, chart.y_log)
    for row in rows:
        style, summary = palette[row.group.name], band(row.group.measured, metric, unit)
        shown = _thinned(len(summary.cost))
        low, middle, high = (line[shown] - offset for line in summary[1:])
        middle = np.where(np.isfinite(middle), middle, np.nan)
        # A band with no upper end would flood the figure; the crosses and the legend tell of those runs.
        edges = [
            np.where(np.isfinite(low) & np.isfinite(high), np.clip(line, bottom, top), np.nan) for line in (low, high)
        ]
        chart.traces.append(Trace(_legend(row), summary.cost[shown], middle, style, band=(edges[0], edges[1])))
        if ends := [run.curve[cost_column(unit)][-1] for run in row.group.runs if run.status == "diverged"]:
            x = np.unique(ends)
            edge = bottom if higher_is_better(metric) else top
            chart.traces.append(Trace(_legend(row), x, np.full(len(x), edge), style, "crosses", in_legend=False))
    return chart


def arrival_chart(section: Section, rows: Sequence[Row], unit: str, palette: Palette) -> Chart | None:
    """The share of runs that have reached the target by each cost."""
    if section.target is None:
        return None
    chart = Chart(f"reached-{unit}", section.title, unit, f"share of runs at {section.goal}", y_range=(-0.03, 1.03))
    for row in (row for row in rows if row.group.measured):
        costs = np.sort([cost_to_target(run, section.target, unit) for run in row.group.runs])
        end = max(run.curve[cost_column(unit)][-1] for run in row.group.measured)
        x = np.unique([0, *costs[costs < math.inf], end])
        chart.traces.append(
            Trace(_legend(row), x, np.searchsorted(costs, x, "right") / row.runs, palette[row.group.name], "steps")
        )
    return chart
