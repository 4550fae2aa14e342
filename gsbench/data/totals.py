"""Finds the rows in which a spreadsheet sums up the others."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gsbench.data.numbers import matches

_TOTALS = "(sub|grand )?tota(ls?|le|al)|sum|summe|gesamt[a-z]*|somme|suma|razem|итого|всего|合计|总计|合計|합계"
_MEANS = "average|avg|mean|mittelwert|durchschnitt|moyenne|promedio"
_MENTIONS_A_TOTAL = f"(?i)(^|[^a-zà-ÿ])({_TOTALS}|{_MEANS})([^a-zà-ÿ]|$)"
_IS_A_TOTAL = rf"(?i)^({_TOTALS}):?$"
_LAST_ROWS = 3
# A spreadsheet sums exact values, and saves them as they are shown.
_ROUNDING = 5e-3


class Totals(NamedTuple):
    rows: list[int]
    doubtful: int | None
    """A last row that is labelled as a total, but does not add up."""


def _share_equal(row: np.ndarray, summary: np.ndarray, tolerance: float) -> float:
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
        if row - above > 1 and _share_equal(numbers[:, row], np.nansum(numbers[:, above + 1 : row], 1), _ROUNDING) > 0.5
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
    labelled = _rows_matching(texts, _MENTIONS_A_TOTAL, count)
    if labelled.mean() > 0.5:  # The word is part of the data.
        labelled[:] = False
    sums, means = _sums_and_means(numbers, labelled)
    found = set(_subtotals(numbers, np.flatnonzero(labelled).tolist()))
    few_labels = labelled.sum() - len(found) <= _LAST_ROWS
    for index in {0, *range(max(0, count - _LAST_ROWS), count)}:
        row = np.array([column[index] for column in numbers])
        if labelled[index]:
            summaries = [sums, means] if few_labels else [sums]
            is_total = any(_share_equal(row, summary, _ROUNDING) >= 0.5 for summary in summaries)
        else:
            is_total = count > 4 and len(row) > 1 and _share_equal(row, sums - row, _ROUNDING / 10) > 0.5
        if is_total:
            found.add(index)
    last = count - 1
    alone = labelled[last] and labelled.sum() == 1 and last not in found
    return Totals(sorted(found), last if alone and _rows_matching(texts, _IS_A_TOTAL, count)[last] else None)
