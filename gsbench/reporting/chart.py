"""A figure as data, computed once and drawn by both matplotlib and plotly."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

# Okabe and Ito's palette, safe for colour-blind readers, with wine in place of its faint yellow.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255")
_DASHES = ("solid", "dash", "dashdot", "dot")
_USUAL_SLOTS = {"clip_sgd": 0, "ian_sgd": 1, "nsgd": 2, "nsgdm": 3, "spider": 4, "adam": 5, "sgd": 6, "adagrad": 7}


@dataclass(frozen=True)
class Style:
    colour: str
    dash: str = "solid"


GREY = Style("#777777", "dot")


def style_at(slot: int) -> Style:
    dash = slot // len(_COLOURS) + max(0, slot % len(_COLOURS) - 1)
    return Style(_COLOURS[slot % len(_COLOURS)], _DASHES[dash % len(_DASHES)])


class Palette:
    """Gives each name one style for a whole report, and the paper's methods the same in every report."""

    def __init__(self) -> None:
        self._slots: dict[str, int] = {}

    def assign(self, optimizers: dict[str, str]) -> None:
        """`optimizers` maps each name to be drawn to its optimizer."""
        for name, optimizer in optimizers.items():
            if (slot := _USUAL_SLOTS.get(optimizer)) is not None and slot not in self._slots.values():
                self._slots.setdefault(name, slot)
        for name in optimizers:
            self._slots.setdefault(name, min(set(range(len(self._slots) + 1)) - set(self._slots.values())))

    def __getitem__(self, name: str) -> Style:
        return style_at(self._slots[name])


@dataclass
class Trace:
    name: str
    x: np.ndarray
    y: np.ndarray
    style: Style
    kind: Literal["line", "steps", "marked", "points", "crosses", "cells"] = "line"
    band: tuple[np.ndarray, np.ndarray] | None = None
    shades: np.ndarray | None = None
    """For cells: the values that colour them."""
    in_legend: bool = True


@dataclass
class Chart:
    key: str
    title: str
    x_label: str
    y_label: str
    traces: list[Trace] = field(default_factory=list)
    x_log: bool = False
    y_log: bool = False
    y_range: tuple[float, float] | None = None
    level: float | None = None
    """The target, drawn as a horizontal line."""
    shade_label: str = ""


def padded(values: np.ndarray, log: bool) -> tuple[float, float]:
    """An axis range that shows all `values`, with a margin."""
    low, high = (np.log10(values.min()), np.log10(values.max())) if log else (values.min(), values.max())
    margin = 0.05 * (high - low) or 0.5
    return (10 ** (low - margin), 10 ** (high + margin)) if log else (low - margin, high + margin)


def suits_log(values: np.ndarray) -> bool:
    return bool(len(values) and values.min() > 0 and values.max() > 8 * values.min())
