"""Finds a table's header row, and with it the delimiter, below any titles."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from gsbench.core.errors import InputError, suggest

_DELIMITERS = ("\t", ";", ",", "|")
_LINES_SEARCHED = 100
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,eE+-]*")


class Row(NamedTuple):
    """A row of the file as one delimiter splits it. Lines count from 1."""

    line: int
    delimiter: str
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells up to the last one that is filled."""
        return next(index + 1 for index in reversed(range(len(self.cells))) if self.cells[index].strip())


def column_key(name: str) -> str:
    """Headers match whatever their case and padding, and behind the `#` that numpy.savetxt writes."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold().removeprefix("# ")


def is_number(cell: str) -> bool:
    """A rough test, which tells rows of data from rows of words."""
    return bool(_NUMBER.fullmatch(cell.strip()))


def unclosed_quote(path: Path, line: int) -> InputError:
    """The error for a quote that opens on `line`."""
    return InputError(
        f'{path}, line {line}: a quote (") opens here and is not closed, so the next lines would be read as one '
        "cell. Close or remove it."
    )


def _rows(lines: list[str], delimiter: str) -> Iterator[Row]:
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    with suppress(csv.Error):  # Under the wrong delimiter, a long line is one oversized cell.
        for cells in reader:
            if "".join(cells).strip():
                yield Row(line, delimiter, cells)
            line = reader.line_num + 1


def _names(row: Row, key: str) -> bool:
    return row.width > 1 and key in column_key(" ".join(row.cells)) and key in map(column_key, row.cells)


def _is_words(row: Row) -> bool:
    return not any(map(is_number, row.cells))


def _merit(row: Row, below: list[Row], titled: set[int]) -> tuple[int, ...]:
    """A title or a data row can hold the target's name too, but it fits the rows below it less well."""
    fits = bool(below) and mode(r.width for r in below) <= row.width <= mode(len(r.cells) for r in below)
    filled = sum(bool(cell.strip()) for cell in row.cells)
    return fits, _is_words(row), bool(below) and below[0].line not in titled, filled, -row.line


def find_header(path: Path, text: str, target: str) -> tuple[Row, list[Row]]:
    """The row of `text` that heads the column `target`, and the first rows below it. `path` is for messages."""
    lines = [match[0] for match, _ in zip(re.finditer(".*\n", text), range(_LINES_SEARCHED), strict=False)]
    splits = {mark: list(_rows(lines, mark)) for mark in _DELIMITERS if any(mark in line for line in lines)}
    every_row = [row for rows in splits.values() for row in rows]
    if candidates := [row for row in every_row if _names(row, column_key(target))]:
        titled = {row.line for row in candidates if _is_words(row)}
        options = [(row, [below for below in splits[row.delimiter] if below.line > row.line]) for row in candidates]
        return max(options, key=lambda option: _merit(option[0], option[1], titled))
    if not text.strip():
        raise InputError(f"{path} is empty.")
    for number, line in enumerate(lines, 1):
        if line.count('"') % 2 and column_key(target) in column_key(line):
            raise unclosed_quote(path, number)
    wordy = [row for row in every_row if row.width > 1 and _is_words(row)]
    if wordy:
        hint = suggest(target, filter(None, map(str.strip, max(wordy, key=lambda row: row.width).cells)))
    else:
        hint = "Name the columns in the first row, and separate them by commas, semicolons or tabs."
    if not target.isascii():
        hint += " If the file is not in UTF-8, save it again as that."
    raise InputError(f"{path} has no header row with the column '{target}'. {hint}")
