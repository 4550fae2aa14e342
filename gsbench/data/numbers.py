"""Reads a column of text as numbers, however a spreadsheet formatted them."""

import re
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

DecimalMark = Literal["point", "comma"]

GAPS = ("", "?", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "–", "—", ".")
GAP_SPELLINGS = sorted({case(gap) for gap in GAPS for case in (str, str.upper, str.title)} | {"NaN"})
DIGIT = "[0-9０-９]"

CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|[A-Z]{3} |R |(?:USD|EUR|GBP|CHF|INR|JPY|CNY|RM|Rp|Rs|Fr|kr)\.? ?)"
_DRESSED = (
    rf"^(?P<sign>[-+(]?) ?(?P<currency>{CURRENCY}?) ?(?P<inner_sign>[-(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,]*\d)?\.?(?:[ '’]\d{3}(?:[.,]\d+)?)*(?:[eE][-+]?\d+)?)"
    r" ?(?P<unit>(?:[\pL\p{Sc}%°][\pL\p{Sc}/.]*[23]?)?)\)?$"
)
_MARKS: dict[DecimalMark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
# 1.095 is about one or about a thousand. Beside whole numbers, it matters which.
_EITHER_READING = r"^[-+]?(\d+|[1-9]\d{0,2}[.,]\d{3})$"
_HEAD = 64


class Numbers(NamedTuple):
    """A column under each decimal mark that could be meant. A gap, and what cannot be read, is NaN."""

    readings: dict[DecimalMark, np.ndarray]
    gaps: np.ndarray


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Which cells hold `pattern`, a regular expression in RE2's syntax."""
    return np.array(pc.match_substring_regex(cells, pattern).fill_null(False))


def bare_type(head: list[str], decimal: str) -> pa.DataType:
    """The type in which to parse a column that begins with `head`: text, unless it can be read in one way only."""
    cells = [cell for cell in head if cell.lower() not in GAPS]
    if cells and all(map(re.compile(r"-?[0-9]{1,18}").fullmatch, cells)):
        return pa.int64()
    is_bare = all(map(re.compile(rf"[-+]?[0-9]*[{decimal}]?[0-9]+([eE][-+]?[0-9]+)?").fullmatch, cells))
    shows_its_mark = any(decimal in cell and not re.match(_EITHER_READING, cell) for cell in cells)
    return pa.float64() if is_bare and shows_its_mark else pa.string()


def _all_match(cells: pa.Array, pattern: str) -> bool:
    """Whether all filled cells match. The first few settle that for most columns."""
    head = filter(None, cells[:_HEAD].to_pylist())
    return all(re.match(pattern, cell) for cell in head) and bool(matches(cells.drop_null(), pattern).all())


def _plain(cells: pa.Array) -> np.ndarray | None:
    try:
        cells[:_HEAD].cast(pa.float64())  # A cast is slow to fail.
        values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return np.where(np.isinf(values), np.nan, values)


def _holds(cells: pa.Array, character: str) -> bool:
    return any(pc.any(pc.match_substring(part, character)).as_py() for part in (cells[:_HEAD], cells))


def _plain_readings(cells: pa.Array) -> dict[DecimalMark, np.ndarray] | None:
    """The quick way, for columns of bare numbers that can be read in one way only."""
    mark: DecimalMark = "point"
    if (values := _plain(cells)) is None:
        if _plain(pc.replace_substring(cells[:_HEAD], ",", ".")) is None:
            return None
        if _holds(cells, ".") or (values := _plain(pc.replace_substring(cells, ",", "."))) is None:
            return None
        mark = "comma"
    elif not _holds(cells, "."):
        return {"point": values, "comma": values}
    return None if _all_match(cells, _EITHER_READING) else {mark: values}


def _undressed(cells: pa.Array, counts: np.ndarray) -> pa.Array:
    """Signed digits. Null stands for what is no number, or is in another unit than most of the column."""
    cells = pc.replace_substring_regex(pc.utf8_normalize(cells, "NFKC"), "[−–]", "-")
    cells = pc.replace_substring_regex(cells, r"^(\p{Sc} *-|- *\p{Sc})$", "0")  # Excel's accounting format.
    cells = pc.replace_substring_regex(cells, r"(\d)[.,]-+( |$)", r"\1\2")  # 5,- is five.
    sign, currency, inner_sign, digits, unit = pc.extract_regex(cells, _DRESSED).flatten()
    units = pc.utf8_lower(pc.binary_join_element_wise(pc.utf8_trim_whitespace(currency), unit, ""))
    kinds = units.fill_null("").dictionary_encode()
    # People leave out a currency sign, but 12 beside 5k or 50% is in another unit.
    is_money = matches(kinds.dictionary, r"^\pL{0,2}\p{Sc}$")
    weights = np.bincount(np.array(kinds.indices), counts * np.array(units.is_valid()))
    usual = int(np.argmax(weights * is_money if is_money.any() else weights))
    accepted = [kinds.dictionary[usual].as_py(), *([""] if is_money.any() else [])]
    negative = pc.match_substring_regex(pc.binary_join_element_wise(sign, inner_sign, ""), "[-(]")
    signed = pc.binary_join_element_wise(pc.if_else(negative, "-", ""), digits, "")
    return pc.if_else(pc.is_in(units, pa.array(accepted)), signed, None)


def _read_with(digits: pa.Array, mark: DecimalMark) -> np.ndarray:
    decimal, thousands = _MARKS[mark]
    group = f"[{thousands} '’]"
    whole = rf"[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}|\d*"
    readable = pc.match_substring_regex(digits, rf"^-?({whole})([{decimal}]\d*)?([eE][-+]?\d+)?$")
    bare = pc.replace_substring_regex(pc.if_else(readable, digits, None), group, "")
    values = _plain(pc.replace_substring(bare, decimal, "."))
    assert values is not None
    return values


def read_numbers(cells: pa.Array, decimal: str) -> Numbers:
    """Every way to read `cells`, which are stripped text, or were parsed with the mark `decimal`."""
    if not pa.types.is_string(cells.type):
        values = cells.to_numpy(zero_copy_only=False).astype(float, copy=False)
        gaps, infinite = np.isnan(values), np.isinf(values)
        marks = [mark for mark in _MARKS if _MARKS[mark][0] == decimal or pa.types.is_integer(cells.type)]
        return Numbers(dict.fromkeys(marks, np.where(infinite, np.nan, values) if infinite.any() else values), gaps)
    encoded = cells.dictionary_encode()
    distinct, codes = encoded.dictionary, np.array(encoded.indices)
    is_gap = pc.is_in(distinct, pa.array(GAP_SPELLINGS))
    distinct, gaps = pc.if_else(is_gap, None, distinct), np.array(is_gap)[codes]
    if not matches(distinct, DIGIT).any():
        return Numbers(dict.fromkeys(_MARKS, np.full(len(cells), np.nan)), gaps)
    if (readings := _plain_readings(distinct)) is None:
        digits = _undressed(distinct.fill_null(""), np.bincount(codes))
        readings = {mark: _read_with(digits, mark) for mark in _MARKS}
    return Numbers({mark: values[codes] for mark, values in readings.items()}, gaps)
