"""Tells a cell with line breaks from a stray quote, which would swallow the rows after it."""

import csv
import io
from pathlib import Path

import numpy as np

from gsbench.data.header import Row, is_number, unclosed_quote


def _swallows_rows(lines: list[str], delimiter: str) -> bool:
    """Whether a row of several lines has a stray quote, rather than a text with line breaks."""
    try:
        list(csv.reader(lines, delimiter=delimiter, strict=True))
    except csv.Error:
        return True
    first, *others = ([is_number(cell) for cell in line.split(delimiter)] for line in lines)
    return any(first) and first in others


def row_lines(path: Path, table: str, header: Row) -> np.ndarray:
    """The line on which each row below the header begins. `table` is the text from the header on."""
    lines = io.StringIO(table).readlines()
    reader, starts = csv.reader(lines, delimiter=header.delimiter), [0]
    try:
        for _ in reader:
            spanned = lines[starts[-1] : reader.line_num]
            if len(spanned) > 1 and _swallows_rows(spanned, header.delimiter):
                raise csv.Error
            starts.append(reader.line_num)
    except csv.Error:
        raise unclosed_quote(path, header.line + starts[-1]) from None
    return np.array([header.line + start for start in starts[1:-1]], int)
