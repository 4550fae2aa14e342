"""Colours, dashes and markers. A method has one colour in every figure of a report."""

from collections.abc import Mapping
from dataclasses import dataclass

# Okabe and Ito's palette, safe for colour-blind readers, with wine in place of its faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255")
_DASHES = ("solid", "dash", "dashdot", "dot")
_MARKERS = ("circle", "square", "triangle-up", "diamond", "triangle-down", "star", "pentagon")
_USUAL_SLOTS = {"clip_sgd": 0, "ian_sgd": 1, "nsgd": 2, "adam": 3, "spider": 4, "nsgdm": 5, "sgd": 6, "adagrad": 7}


@dataclass(frozen=True)
class Style:
    colour: str
    dash: str = "solid"
    marker: str | None = None
    """Set where a method has several lines in one chart, since dashes alone tell few apart."""


GREY = Style("#777777", "dot")
INK = Style("#1C1C1C")
"""Drawn in the colour of the text."""


def style_at(slot: int) -> Style:
    """The style of the method in `slot`. From the third on, dashes tell them apart in greyscale too."""
    lap, place = divmod(slot, len(COLOURS))
    dash = 0 if place < 2 else 1 + (place - 2) % (len(_DASHES) - 1)
    return Style(COLOURS[place], _DASHES[(dash + lap) % len(_DASHES)])


class Palette:
    """Gives each label one colour for a whole report, and the paper's methods the same in every report."""

    def __init__(self, optimizers: Mapping[str, str]) -> None:
        """`optimizers` maps each label to the name of its optimizer."""
        self._slots: dict[str, int] = {}
        # A label that is the method's own name has the first claim on its usual colour.
        for label, optimizer in sorted(optimizers.items(), key=lambda item: item[0] != item[1]):
            if (slot := _USUAL_SLOTS.get(optimizer)) is not None and slot not in self._slots.values():
                self._slots[label] = slot
        for label in optimizers:
            self._slots.setdefault(label, min(set(range(len(self._slots) + 1)) - set(self._slots.values())))

    def __getitem__(self, label: str) -> Style:
        return style_at(self._slots[label])

    def styles(self, labels: Mapping[str, str]) -> dict[str, Style]:
        """A style for each line of one chart. `labels` maps each line's name to its method's label."""
        styles = {}
        for name, label in labels.items():
            namesakes = [other for other in labels if labels[other] == label]
            place = namesakes.index(name)
            varied = Style(self[label].colour, _DASHES[place % len(_DASHES)], _MARKERS[place % len(_MARKERS)])
            styles[name] = varied if len(namesakes) > 1 else self[label]
        return styles
