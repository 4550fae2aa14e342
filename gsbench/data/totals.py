"""Finds the rows in which a spreadsheet sums up the others."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gsbench.data.numbers import matches

_TOTALS = "(sub|grand )?tota(ls?|le|al)|sum|summe|gesamt[a-z]*|somme|suma|razem|итого|всего|合计|总计|合計|합계"
_STATISTICS = (
    "average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|median|min(imum)?|max(imum)?|st\\.? ?de?v?|sd|count"
)
_MENTIONS_A_TOTAL = f"(?i)(^|[^a-zà-ÿ])({_TOTALS})([^a-zà-ÿ]|$)"
_IS_A_STATISTIC = f"(?i)^({_STATISTICS}):?$"
_IS_A_TOTAL = rf"(?i)^({_TOTALS}):?$"
# A spreadsheet sums exact values, and saves them as they are shown.
_ROUNDING = 5e-3


class Totals(NamedTuple):
    rows: list[int]
    doubtful: int | None
    """A last row that is labelled as a total, but does not add up."""


def _share_equal(row: np.ndarray, summary: np.ndarray, tolerance: float = _ROUNDING) -> float:
    """The share of a row's numbers that equal `summary`. Two zeros prove nothing."""
    counted = ~np.isnan(row) & ((row != 0) | (summary != 0))
    return float(np.isclose(row, summary, tolerance, 0)[counted].mean()) if counted.any() else 0.0


def _subtotals(columns: Sequence[np.ndarray], labelled: list[int]) -> list[int]:
    """The labelled rows that sum up the rows since the last one, unless they are so few as to be chance."""
    if len(labelled) < 2 or not columns:
        return []
    numbers = np.array(columns)
    found = [
        row
        for above, row in pairwise([-1, *labelled])
        if row - above > 1 and _share_equal(numbers[:, row], np.nansum(numbers[:, above + 1 : row], 1)) > 0.5
    ]
    return found if len(found) > 1 and 2 * len(found) >= len(labelled) else []


def _sums_and_means(columns: Sequence[np.ndarray], skipped: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sums, sizes = [], []
    for column in columns:
        left_out = np.isnan(column) | skipped
        values = column[~left_out] if left_out.any() else column
        sums.append(values.sum())
        sizes.append(max(1, len(values)))
    return np.array(sums), np.divide(sums, sizes)


def _rows_matching(texts: Sequence[pa.DictionaryArray], pattern: str, rows: int) -> np.ndarray:
    found = np.zeros(rows, bool)
    for encoded in texts:
        if (matching := matches(encoded.dictionary, pattern)).any():
            found |= matching[np.array(encoded.indices)]
    return found


def find_totals(numbers: Sequence[np.ndarray], texts: Sequence[pa.DictionaryArray], count: int) -> Totals:
    """Rows are totals by their arithmetic; a label only lowers the proof that is needed.

    Args:
        numbers: The columns that hold numbers, with NaN where a cell is no number.
        texts: The columns in which a label could stand.
        count: The number of rows.
    """
    totals = _rows_matching(texts, _MENTIONS_A_TOTAL, count)
    found = set(_subtotals(numbers, np.flatnonzero(totals).tolist()))
    labelled = totals | _rows_matching(texts, _IS_A_STATISTIC, count)
    if labelled.all():
        return Totals([], None)
    first, last = (int(index) for index in np.flatnonzero(~labelled)[[0, -1]])
    sums, means = _sums_and_means(numbers, labelled)
    # A word that also occurs among the data is a value, and a row of data is often near the mean.
    in_data = any(index not in found for index in first + np.flatnonzero(labelled[first:last]))

    def row(index: int) -> np.ndarray:
        return np.array([column[index] for column in numbers])

    def sums_up(index: int) -> bool:
        by_mean = 0 if in_data else _share_equal(row(index), means)
        return _share_equal(row(index), sums) + by_mean >= 0.5

    for block in (range(first), range(last + 1, count)):
        if proven := list(filter(sums_up, block)):
            found.update(proven if in_data else block)
    for edge, inner in ((first, first + 1), (last, last - 1)) if last - first > 3 and len(numbers) > 1 else ():
        others = sums - np.nan_to_num(row(edge))
        # In a series that doubles, every row is the sum of those before it.
        doubles = _share_equal(row(inner), others - row(inner)) > 0.5
        if _share_equal(row(edge), others, _ROUNDING / 10) > 0.5 and not doubles:
            found.add(edge)
    doubtful = not in_data and count - 1 not in found and _rows_matching(texts, _IS_A_TOTAL, count)[-1]
    return Totals(sorted(found), count - 1 if doubtful else None)
