"""Decides whether a column's points and commas mark decimals or thousands."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gsbench.data.numbers import DecimalMark, Numbers

_OTHER: dict[DecimalMark, DecimalMark] = {"point": "comma", "comma": "point"}


def _proven_mark(numbers: Numbers) -> DecimalMark | None:
    """The mark under which more of the cells are numbers, as 0,5 is under a comma only."""
    if len(numbers.readings) == 1:
        return next(iter(numbers.readings))
    point, comma = (np.count_nonzero(~np.isnan(numbers.readings[mark])) for mark in _OTHER)
    if point == comma:
        return None
    return "point" if point > comma else "comma"


class Notation(NamedTuple):
    """What the user and the file as a whole say about the decimal mark."""

    given: DecimalMark | None
    likely: DecimalMark | None

    @classmethod
    def of(cls, columns: Iterable[Numbers], delimiter: str, given: DecimalMark | None) -> "Notation":
        """The notation of a file with these `columns`, where `given` is the user's setting."""
        proven = {mark for mark in map(_proven_mark, columns) if mark}
        if not proven and delimiter == ",":
            proven = {"point"}
        return cls(given, proven.pop() if len(proven) == 1 else None)

    def values(self, numbers: Numbers) -> tuple[np.ndarray, np.ndarray]:
        """A column's values, and which of them could as well be a thousand times larger or smaller."""
        settled = np.zeros(len(numbers.gaps), bool)
        if mark := _proven_mark(numbers) or self.given:
            return numbers.readings[mark], settled
        point, comma = numbers.readings["point"], numbers.readings["comma"]
        if not (open_cells := abs(point - comma) > 0).any():
            return point, settled
        has_point = (abs(point) < abs(comma))[open_cells]
        if has_point.any() and not has_point.all():
            return (numbers.readings[self.likely], settled) if self.likely else (point, open_cells)
        as_fraction: DecimalMark = "point" if has_point.all() else "comma"
        fractions = numbers.readings[as_fraction]
        whole = abs(fractions[~open_cells & (abs(fractions) > 0)])
        if not len(whole):  # The readings differ by one factor, which standardizing removes.
            return numbers.readings[self.likely or "point"], settled
        votes = {self.likely} if self.likely else set()
        # 969 among values such as 1.095 is their neighbour. 999 is a common code for a gap.
        if np.any((whole >= max(100, np.median(abs(fractions[open_cells])))) & (whole != 999)):
            votes.add(_OTHER[as_fraction])
        return (numbers.readings[votes.pop()], settled) if len(votes) == 1 else (point, open_cells)
