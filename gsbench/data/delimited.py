"""Splits a CSV or TSV file into named columns."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from gsbench.core.errors import InputError
from gsbench.data.files import read_exported_text
from gsbench.data.header import Row, column_key, find_header, is_number
from gsbench.data.numbers import GAP_SPELLINGS, bare_type
from gsbench.data.quotes import row_lines

_ROWS_PER_BLOCK = 2**13
_LARGEST_BLOCK = 2**24


class Cells(NamedTuple):
    columns: dict[str, pa.Array]
    """Under `column_key` names: bare numbers as numbers, and anything else as stripped text."""
    lines: np.ndarray
    """The line of the file on which each row begins."""
    delimiter: str
    decimal: str
    """The decimal mark of the columns that are floats."""
    notes: list[str]


def _types(header: Row, sample: list[Row], as_text: Collection[str]) -> tuple[list[pa.DataType], str]:
    """Each column's type as its first rows show it, and the decimal mark that makes the most of them numbers."""
    heads = [[row.cells[i].strip() for row in sample if i < len(row.cells)] for i in range(len(header.cells))]
    heads = [[] if column_key(name) in as_text else head for name, head in zip(header.cells, heads, strict=True)]
    options = [([bare_type(head, mark) for head in heads], mark) for mark in ".,"]
    return min(options, key=lambda option: option[0].count(pa.string()))


def _split(content: bytes, header: Row, types: list[pa.DataType], decimal: str) -> tuple[pa.Table, dict[int, str]]:
    """The rows that are as wide as the header, and the text of the others by their position."""
    misfits: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        misfits[row.number - 2] = row.text
        return "skip"

    def read(types: list[pa.DataType], strict: bool) -> pa.Table:
        names = [str(index) for index in range(len(types))]
        block = min(8 * len(types) * _ROWS_PER_BLOCK, _LARGEST_BLOCK) if strict else _LARGEST_BLOCK
        return arrow_csv.read_csv(
            pa.py_buffer(content),
            # With threads, Arrow does not know a row's number.
            arrow_csv.ReadOptions(use_threads=strict, column_names=names, skip_rows_after_names=1, block_size=block),
            arrow_csv.ParseOptions(
                delimiter=header.delimiter,
                newlines_in_values=b'"' in content,
                ignore_empty_lines=False,
                invalid_row_handler=None if strict else set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict(zip(names, types, strict=True)), null_values=GAP_SPELLINGS, decimal_point=decimal
            ),
        )

    try:
        return read(types, strict=True), misfits
    except pa.ArrowInvalid:  # Some row is not like the first ones. Reading all as text takes three times as long.
        return read([pa.string()] * len(types), strict=False), misfits


def _with_misfits(
    path: Path, table: pa.Table, misfits: dict[int, str], lines: np.ndarray, header: Row
) -> tuple[pa.Table, list[str]]:
    """Puts back rows that differ from the header only in empty cells, and refuses the rest but a footer."""
    fitting = np.setdiff1d(np.arange(len(lines)), list(misfits), assume_unique=True)
    split = {position: next(csv.reader([text], delimiter=header.delimiter)) for position, text in misfits.items()}
    filled = fitting[pc.not_equal(table.column(header.width - 1), "").to_numpy()]
    last_row = max([-1, *filled[-1:], *(position for position, row in split.items() if len(row) >= header.width)])
    mended, notes, width = [], [], header.width
    for position, row in split.items():
        if position > last_row and len(row) == 1 and row[0].strip() and not is_number(row[0]):
            notes.append(f"line {lines[position]} skipped, because it is text below the table")
            row = []
        elif "".join(row).strip() and (len(row) < width or "".join(row[width:]).strip()):
            raise InputError(
                f"{path}, line {lines[position]}: {len(row)} cells under {width} headers. Mend or remove the "
                f"line; a value that holds '{header.delimiter}' needs quotes."
            )
        mended.append((row + [""] * table.num_columns)[: table.num_columns])
    others = pa.table(list(map(list, zip(*mended, strict=True))), schema=table.schema)
    return pa.concat_tables([table, others]).take(np.argsort([*fitting, *misfits])), notes


def _rows_that_are(columns: list[pa.Array], cells: list[str]) -> np.ndarray:
    """A column of numbers has null for an empty cell."""
    rows = None
    for column, cell in zip(columns, cells, strict=True):
        values = column if rows is None else column.take(rows)
        if pa.types.is_string(values.type):
            same = np.array(pc.equal(values, cell))
        else:
            same = np.array(values.is_null()) & (cell == "")
        rows = np.flatnonzero(same) if rows is None else rows[same]
        if not len(rows):
            break
    return np.array(rows, int)


def _cells(path: Path, table: pa.Table, lines: np.ndarray, header: Row) -> tuple[dict[str, pa.Array], np.ndarray]:
    """The named columns and their lines, without empty rows and repeats of the header."""
    keys = list(map(column_key, header.cells))
    if twice := [key for key, count in Counter(keys).items() if key and count > 1]:
        raise InputError(f"{path}: two columns are called '{twice[0]}'. Rename one.")
    columns = [column.combine_chunks() for column in table.columns]
    columns = [pc.utf8_trim_whitespace(cells) if pa.types.is_string(cells.type) else cells for cells in columns]
    kept = np.ones(len(lines), bool)
    for cells in ([""] * len(keys), [name.strip() for name in header.cells]):
        kept[_rows_that_are(columns, cells)] = False
    count, mask = int(kept.sum()), pa.array(kept)
    ends_early = kept[:count].all()
    named = {key: cells[:count] if ends_early else cells.filter(mask) for key, cells in zip(keys, columns, strict=True)}
    named.pop("", None)
    return named, lines[kept]


def read_cells(path: Path, target: str, as_text: Collection[str] = ()) -> Cells:
    """The table in a file.

    Args:
        path: The file.
        target: A name in the table's header.
        as_text: The `column_key`s of columns that stay text, whatever they hold.
    """
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet"):
        raise InputError(f"{path} is not a text table. Save it as CSV.")
    text = read_exported_text(path)
    text += "\n\n"  # An empty last line shows up a quote that the last row leaves open.
    header, sample = find_header(path, text, target)
    text = text.split("\n", header.line - 1)[-1]
    if quoted := '"' in text:
        text = re.sub(f'([\n{header.delimiter}]) +"', r'\1"', text.lstrip(" ")) if ' "' in text else text
    content, (types, decimal) = text.encode(), _types(header, sample, as_text)
    try:
        table, misfits = _split(content, header, types, decimal)
    except pa.ArrowInvalid as error:
        row_lines(path, text, header)
        raise InputError(f"{path} is not a readable table: {error}.") from None
    lines, notes = header.line + 1 + np.arange(len(table) + len(misfits)), list[str]()
    if quoted and len(lines) + 1 != np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")):
        lines = row_lines(path, text, header)
    if misfits:
        table, notes = _with_misfits(path, table, misfits, lines, header)
    unnamed = [index for index, name in enumerate(header.cells) if not name.strip()]
    if any("".join(row.cells[index : index + 1]).strip() for row in sample for index in unnamed):
        notes.append("columns without a header dropped")
    return Cells(*_cells(path, table, lines, header), header.delimiter, decimal, notes)
