"""A chart as data, computed once and drawn by both matplotlib and plotly."""

import math
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal, NamedTuple

import numpy as np

from gsbench.reporting.formula import Label
from gsbench.reporting.palette import Style

Range = tuple[float, float]
OTHER_TRIALS = "other settings"
SHARE_RANGE = (-0.03, 1.03)


@dataclass
class Trace:
    name: Label
    x: np.ndarray
    y: np.ndarray
    style: Style
    kind: Literal["line", "steps", "marked", "points", "faint", "crosses", "rings", "cells"] = "line"
    band: tuple[np.ndarray, np.ndarray] | None = None
    shades: np.ndarray | None = None
    """Values that colour the points or cells."""
    in_legend: bool = True
    remark: str = ""
    """Follows the name in the legend, unless several panels share that legend."""

    @property
    def full_name(self) -> Label:
        return f"{self.name} ({self.remark})" if self.remark else self.name


class Fate(Enum):
    """Why a run or a setting has no value to plot."""

    DIVERGED = "diverged"
    MISSED = "missed the target"
    STOPPED = "stopped early"
    FAILED = "failed"


class Mark(NamedTuple):
    x: float
    fate: Fate
    text: str
    """What happened there, for the page to show on hover."""
    ties: int = 1
    """How many runs the mark stands for."""
    faint: bool = False


@dataclass
class MarkRow:
    """One line's marks. They get a row above the plot, so that none is read as a value or hides another line's."""

    name: str
    style: Style
    marks: list[Mark]


@dataclass
class Chart:
    key: str
    """Names the chart's files. Charts of several problems with one key can be panels of one figure."""
    title: str
    x_label: Label
    y_label: Label
    traces: list[Trace] = field(default_factory=list)
    x_log: bool = False
    y_log: bool = False
    y_range: Range | None = None
    x_range: Range | None = None
    x_ticks: dict[float, str] = field(default_factory=dict)
    """Where the x axis holds a grid's values: their places and names."""
    level: float | None = None
    """The target, drawn as a horizontal line."""
    shade_label: str = ""
    mark_rows: list[MarkRow] = field(default_factory=list)
    caption: str = ""

    @property
    def has_faint_trials(self) -> bool:
        """Whether faint points in the methods' own colours need a line in the legend."""
        return any(trace.kind == "faint" and not trace.in_legend for trace in self.traces)

    @property
    def fates(self) -> list[Fate]:
        return [fate for fate in Fate if any(mark.fate is fate for row in self.mark_rows for mark in row.marks)]


def padded(values: np.ndarray, log: bool) -> Range:
    """An axis range that shows all `values`, with a margin."""
    low, high = float(values.min()), float(values.max())
    if not log:
        margin = 0.05 * (high - low) or 0.5
        return low - margin, high + margin
    factor = 10 ** (0.05 * (math.log10(high) - math.log10(low)) or 0.5)
    return low / factor or low, high * factor


def suits_log(values: np.ndarray) -> bool:
    return bool(len(values) and values.min() > 0 and values.max() > 8 * values.min())


def positive_range(chart: Chart) -> Range | None:
    """The chart's y range as a log axis can show it."""
    if chart.y_range is None or chart.y_range[0] > 0:
        return chart.y_range
    values = np.concatenate([[chart.level or 0.0], *(trace.y for trace in chart.traces)])
    shown = values[(values > 0) & (values <= chart.y_range[1])]
    return padded(shown, log=True) if len(shown) else None
