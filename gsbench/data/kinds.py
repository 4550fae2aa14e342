"""Tells numbers from text, dates and row numbers, and names a text column's values."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa

from gsbench.data.header import column_key
from gsbench.data.numbers import CURRENCY, DIGIT, GAPS, matches

Kind = Literal["numbers", "dates", "text"]

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mär|mai|okt|dez)[a-z]*\.?"
_DATE = (
    r"(?i)^([a-z]+,? )?("
    r"\d{4}[-/.]\d\d?[-/.]\d\d?([^\d.]|\.?$)|\d\d?[-/.] ?\d\d?[-/.] ?(\d{4}|\d\d)(\D|$)|\d{4}年"
    r"|(19|20)\d\d[-/](0[1-9]|1[0-2])$|\d\d?/(19|20)\d\d$|\d\d?:\d\d|\d{4}[- ]?q[1-4]$|q[1-4][- ]\d{4}$"
    rf"|\d\d?(st|nd|rd|th|\.)?[- ]{_MONTH}|{_MONTH}[- ]\d)"
)
_BARE_NUMBER = r"^[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?$"
_STARTS_LIKE_A_NUMBER = rf"^[ (~'+\-−]*{CURRENCY}?[ (-]*[.,]?\p{{Nd}}"
# Bands such as 18-25 and 65+, ranks, and hexadecimal identifiers.
_NO_AMOUNT = r"(?i)\d[a-z]? ?(-|–|to) ?\p{Sc}?\d|\d[a-z]?\+$|^\d+(st|nd|rd|th)\b|^[\da-f-]{8,}$"
_IDENTIFIER = re.compile(
    r"(.*[ _.-])?(id|index|idx|row|no|nr|num|number|nummer|serial)\.?|.*id|#|n[°o]?|№|unnamed: ?\d+"
    r"|row ?(num(ber)?|names?)|obs(ervation)?|record|case|sample|s/n|zeile"
)
_SAMPLE = 1000
_UNKNOWN = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
_CLOSED_PAIRS = ({"yes", "no"}, {"y", "n"}, {"true", "false"}, {"t", "f"})


def kind_of(distinct: pa.Array) -> Kind:
    """What a column holds, judged by a sample of its `distinct` values."""
    sample = distinct.take(np.linspace(0, len(distinct) - 1, min(len(distinct), _SAMPLE), dtype=int))
    filled = pa.array([cell for cell in sample.to_pylist() if cell.lower() not in GAPS], pa.string())
    if not matches(filled, DIGIT).any():
        return "text"
    if matches(filled, _DATE).mean() > 0.5:
        return "dates"
    amounts = matches(filled, _STARTS_LIKE_A_NUMBER) & ~matches(filled, _NO_AMOUNT)
    return "numbers" if matches(filled, _BARE_NUMBER).mean() > 0.1 or amounts.mean() > 0.5 else "text"


def is_compact_dates(values: np.ndarray) -> bool:
    """Whether all `values` are dates such as 20240131."""
    if not 1900_00_00 < values.min() <= values.max() < 2100_00_00:
        return False
    return bool(np.isin(values // 100 % 100, range(1, 13)).all() and np.isin(values % 100, range(1, 32)).all())


def is_identifier(name: str, values: np.ndarray) -> bool:
    """Whether the column `name` is named as row numbers are, and gives each row its own whole number."""
    # Without the count of rows, a name that merely ends so, such as "acid", would do.
    named = _IDENTIFIER.fullmatch(name) and (counts_rows(values) or re.fullmatch(r"(.*[ _.-])?id", name))
    return bool(named) and bool((values == values.round()).all()) and len(np.unique(values)) == len(values)


def counts_rows(values: np.ndarray) -> bool:
    """Whether `values` run through the row numbers in some order, of which a few may have been removed."""
    span = values.max() - values.min() + 1
    return bool(
        span <= 1.5 * len(values) and (values == values.round()).all() and len(np.unique(values)) == len(values)
    )


def labelled(encoded: pa.DictionaryArray) -> tuple[np.ndarray, np.ndarray]:
    """A text column's sorted labels, and each row's index among them. Case and a closing period do not count."""
    keys = [column_key(cell.replace("\0", "")).replace("−", "-") for cell in encoded.dictionary.to_pylist()]
    keys = [key.removesuffix(".") or key for key in keys]
    missing = _missing(set(keys))
    labels, codes = np.unique(np.array(["" if key in missing else key for key in keys], object), return_inverse=True)
    return labels, codes[np.array(encoded.indices)]


def _missing(labels: set[str]) -> set[str]:
    """The labels that stand for a gap. Elsewhere `None`, `-` and `NA` are values like any other."""
    others = labels - set(GAPS)
    if others in _CLOSED_PAIRS:
        return set(GAPS)
    if len(labels - _UNKNOWN) < 2:
        return {""} if len(labels - {""}) == 2 else _UNKNOWN
    are_codes = all(len(label) == 2 for label in others)  # As EU, AS and NA are.
    return _UNKNOWN - {"na"} if are_codes else _UNKNOWN
