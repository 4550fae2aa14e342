"""Splits a CSV or TSV file into named columns of text."""

import csv
import io
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from gsbench.core.errors import InputError, suggest
from gsbench.problems.data.files import read_exported_text

HeaderLine = int | Literal["none"] | None

_DELIMITERS = ("\t", ";", "|", ",")
_LINES_SEARCHED = 100
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,eE+-]*")
_HEADER_ADVICE = "Give the header's line as `header: 1`, or write `header: none` to number the columns from 0."


class Cells(NamedTuple):
    columns: dict[str, pa.Array]
    """Stripped text, under `column_key` names."""
    lines: np.ndarray
    """The line of the file on which each row begins."""
    delimiter: str
    notes: list[str]


class _Row(NamedTuple):
    """A row as one delimiter splits it. Lines count from 1."""

    line: int
    last_line: int
    delimiter: str
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]

    @property
    def has_numbers(self) -> bool:
        return any(map(_is_number, self.cells))

    def names(self, column: str) -> bool:
        key = column_key(column)
        return len(self.cells) > 1 and key in column_key(" ".join(self.cells)) and key in map(column_key, self.cells)


def column_key(name: str) -> str:
    """Headers match whatever their case and padding, and behind the `#` that numpy.savetxt writes."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold().removeprefix("# ")


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def _unclosed_quote(path: Path, line: int) -> InputError:
    return InputError(
        f'{path}, line {line}: a quote (") opens here and is not closed, so the next lines would be read as one '
        "cell. Close or remove it."
    )


def _rows(lines: list[str], delimiter: str) -> list[_Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = []
    line = 1
    with suppress(csv.Error):  # Under the wrong delimiter, a long line is one oversized cell.
        for cells in reader:
            rows.append(_Row(line, reader.line_num, delimiter, cells))
            line = reader.line_num + 1
    return [row for row in rows if "".join(row.cells).strip()]


def _no_header(path: Path, lines: list[str], rows: list[_Row], target: str) -> InputError:
    for number, line in enumerate(lines, 1):
        if line.count('"') % 2 and column_key(target) in column_key(line):
            return _unclosed_quote(path, number)
    words = [row.filled for row in rows if len(row.filled) > 1 and not row.has_numbers]
    widest = max(words, key=len, default=[])
    hint = suggest(target, map(str.strip, widest)) if widest else _HEADER_ADVICE
    return InputError(f"{path} has no header row with the column '{target}'. {hint}")


def _find_header(path: Path, lines: list[str], target: str, line: int | None) -> _Row:
    """The row that names the target. Titles may stand above it, but nothing that could be a row of data."""
    rows = [row for delimiter in _DELIMITERS for row in _rows(lines, delimiter) if line in (None, row.line)]
    naming = [row for row in rows if row.names(target)]
    if not naming:
        raise _no_header(path, lines, rows, target)
    header = max(naming, key=lambda row: (0, len(row.cells)) if row.has_numbers else (1, len(row.filled)))
    if line is not None:
        return header

    as_wide = [row for row in rows if row.delimiter == header.delimiter and len(row.filled) >= len(header.filled)]
    first_data = next((row for row in as_wide if row.has_numbers and row is not header), None)
    if first_data and first_data.line < header.line:
        raise InputError(f"{path}: '{target}' is on line {header.line}, below what may be data. {_HEADER_ADVICE}")
    if first_data:  # A title may be as wide as the table and name the target, and so may a row of data.
        below = (row for row in as_wide if header.line <= row.line < first_data.line)
        last = list(takewhile(naming.__contains__, below))[-1]
        is_also_a_value = any(row.has_numbers for row in naming if row.line > last.line)
        if last.cells != header.cells and is_also_a_value:
            raise InputError(f"{path}: lines {header.line} and {last.line} both name '{target}'. {_HEADER_ADVICE}")
        return last
    return header


def _require_no_position(path: Path, header: _Row, target: str) -> None:
    """`target: 0` may mean the first column of a file whose first row of data happens to hold a 0."""
    if not target.isdecimal() or int(target) > len(header.cells):
        return
    numbers = [cell.strip() for cell in header.cells if _is_number(cell)]
    count_up = [[str(first + place) for place in range(len(numbers))] for first in (0, 1)]
    if len(numbers) < 2 or numbers not in count_up:
        raise InputError(f"{path}: line {header.line} holds {target}, but may be data. {_HEADER_ADVICE}")


def _header(path: Path, text: str, target: str, given: HeaderLine) -> _Row:
    if not text.strip():
        raise InputError(f"{path} is empty.")
    searched = _LINES_SEARCHED + (given if isinstance(given, int) else 0)
    lines = [match[0] for match in islice(re.finditer(".*\n", text), searched)]
    if given == "none":
        first_line = text.lstrip().partition("\n")[0]
        delimiter = next((mark for mark in _DELIMITERS if mark in first_line), ",")
        width = len(_rows([first_line], delimiter)[0].cells)
        return _Row(0, 0, delimiter, [str(place) for place in range(width)])
    header = _find_header(path, lines, target, given)
    if given is None:
        _require_no_position(path, header, target)
    return header


def _swallows_rows(lines: list[str], delimiter: str) -> bool:
    """Whether a row of several lines has a stray quote, rather than a text with line breaks."""
    try:
        list(csv.reader(lines, delimiter=delimiter, strict=True))
    except csv.Error:
        return True
    first, *others = ([_is_number(cell) for cell in line.split(delimiter)] for line in lines)
    return any(first) and first in others


def _row_lines(path: Path, body: str, header: _Row) -> np.ndarray:
    """The line on which each row begins, in a table with cells that span lines."""
    lines = io.StringIO(body).readlines()
    reader = csv.reader(lines, delimiter=header.delimiter)
    starts = [0]
    try:
        for _ in reader:
            spanned = lines[starts[-1] : reader.line_num]
            if len(spanned) > 1 and _swallows_rows(spanned, header.delimiter):
                raise csv.Error
            starts.append(reader.line_num)
    except csv.Error:
        raise _unclosed_quote(path, header.last_line + 1 + starts[-1]) from None
    return np.array([header.last_line + 1 + start for start in starts[:-1]])


def _parse(body: str, header: _Row) -> tuple[pa.Table, dict[int, list[str]]]:
    """The rows that have as many cells as the header, and the others by their position."""
    misfits: dict[int, list[str]] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        misfits[row.number - 1] = next(csv.reader([row.text], delimiter=header.delimiter))
        return "skip"

    names = [str(place) for place in range(len(header.cells))]
    table = arrow_csv.read_csv(
        pa.py_buffer(body.encode()),
        # With threads, Arrow does not know a row's number.
        arrow_csv.ReadOptions(use_threads=False, column_names=names, block_size=2**24),
        arrow_csv.ParseOptions(
            delimiter=header.delimiter,
            newlines_in_values='"' in body,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return table, misfits


def _with_misfits(
    path: Path, table: pa.Table, misfits: dict[int, list[str]], lines: np.ndarray, header: _Row
) -> tuple[pa.Table, list[str]]:
    """Puts back the rows that differ from the header only in empty cells. Of the rest, only a footer may go."""
    width = 1 + max(place for place, name in enumerate(header.cells) if name.strip())
    fitting = np.setdiff1d(np.arange(len(lines)), list(misfits), assume_unique=True)
    whole = fitting[pc.not_equal(table.column(width - 1), "").to_numpy()]
    last_row = max([-1, *whole[-1:], *(position for position, cells in misfits.items() if len(cells) >= width)])
    mended, notes = [], []
    for position, cells in misfits.items():
        text = "".join(cells).strip()
        if position > last_row and len(cells) == 1 and text and not _is_number(text):
            notes.append(f"line {lines[position]} skipped, because it is text below the table")
            cells = []
        elif text and (len(cells) < width or "".join(cells[width:]).strip()):
            raise InputError(
                f"{path}, line {lines[position]}: {len(cells)} cells under {width} headers. Mend the line, or list "
                f"it under `skip_lines`; a value that holds '{header.delimiter}' needs quotes."
            )
        mended.append((cells + [""] * table.num_columns)[: table.num_columns])
    others = pa.table([list(column) for column in zip(*mended, strict=True)], schema=table.schema)
    return pa.concat_tables([table, others]).take(np.argsort([*fitting, *misfits])), notes


def _rows_equal_to(columns: list[pa.Array], cells: list[str]) -> np.ndarray:
    rows = np.flatnonzero(pc.equal(columns[0], cells[0]))
    for column, cell in zip(columns[1:], cells[1:], strict=True):
        if len(rows):
            rows = rows[np.array(pc.equal(column.take(rows), cell))]
    return rows


def _without_lines(text: str, skipped: tuple[int, ...]) -> str:
    """The lines are emptied, so that the others keep their numbers."""
    if not skipped:
        return text
    return "\n".join("" if number in skipped else line for number, line in enumerate(text.split("\n"), 1))


def read_cells(path: Path, target: str, header_line: HeaderLine = None, skip_lines: tuple[int, ...] = ()) -> Cells:
    """The table that has the column `target`, without its empty rows and the repeats of its header."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet"):
        raise InputError(f"{path} is not a text table. Save it as CSV.")
    # An empty last line shows up a quote that the last row leaves open.
    text = _without_lines(read_exported_text(path), skip_lines) + "\n\n"
    header = _header(path, text, target, header_line)
    keys = [column_key(name) for name in header.cells]
    for key, count in Counter(keys).items():
        if key and count > 1:
            raise InputError(f"{path}: two columns are called '{key}'. Rename one.")

    body = text.split("\n", header.last_line)[-1]
    if ' "' in body:  # Arrow takes a quote after a space for text.
        body = re.sub(f'([\n{header.delimiter}]) +"', r'\1"', body.lstrip(" "))
    lines = header.last_line + 1 + np.arange(body.count("\n"))
    try:
        table, misfits = _parse(body, header)
    except pa.ArrowInvalid as error:
        _row_lines(path, body, header)
        raise InputError(f"{path} is not a readable table: {error}.") from None
    if len(table) + len(misfits) != len(lines):
        lines = _row_lines(path, body, header)
    notes = [f"skipped as asked: line {', '.join(map(str, skip_lines))}"] if skip_lines else []
    if misfits:
        table, footers = _with_misfits(path, table, misfits, lines, header)
        notes += footers

    columns = [pc.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]
    is_data = np.ones(len(lines), bool)
    is_data[_rows_equal_to(columns, [""] * len(keys))] = False
    if header_line != "none":
        is_data[_rows_equal_to(columns, [name.strip() for name in header.cells])] = False
    if any(not key and pc.any(pc.not_equal(column, "")).as_py() for key, column in zip(keys, columns, strict=True)):
        notes.append("columns without a header dropped")
    named = {key: column for key, column in zip(keys, columns, strict=True) if key}
    count = int(is_data.sum())
    if is_data[:count].all():  # As in most files, and this copies nothing.
        named = {key: column[:count] for key, column in named.items()}
    else:
        named = {key: column.filter(is_data) for key, column in named.items()}
    return Cells(named, lines[is_data], header.delimiter, notes)
