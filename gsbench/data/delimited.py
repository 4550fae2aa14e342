"""Splits a CSV or TSV file into named columns of text."""

import csv
import io
import unicodedata
from itertools import islice
from pathlib import Path

import pandas as pd

from gsbench.core.errors import InputError, suggest
from gsbench.data.files import read_text

_DELIMITERS = ("\t", ";", ",", "|")
_LINES_ABOVE_HEADER = 50


def column_key(name: str) -> str:
    """Headers match whatever their case and padding."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def _find_header(path: Path, text: str, target: str) -> tuple[str, int]:
    """The header is the first row that names the target, which also settles the delimiter."""
    seen: list[str] = []
    for number, line in enumerate(islice(io.StringIO(text), _LINES_ABOVE_HEADER)):
        splits = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for mark in _DELIMITERS}
        for delimiter, cells in splits.items():
            if sum(map(bool, cells)) > 1 and column_key(target) in map(column_key, cells):
                return delimiter, number
        widest = [cell.strip() for cell in max(splits.values(), key=len) if cell.strip()]
        seen = widest if len(widest) > len(seen) else seen
    hint = suggest(target, seen) if len(seen) > 1 else "Separate columns by commas, semicolons or tabs."
    raise InputError(f"{path} has no header row with the column '{target}'. {hint}")


def read_cells(path: Path, target: str) -> tuple[pd.DataFrame, str]:
    """Stripped cells under `column_key` names, indexed by line number; and the delimiter."""
    text = read_text(path)
    try:
        delimiter, skipped = _find_header(path, text, target)
        lines = islice(io.StringIO(text), skipped, None)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=False)
        header = [column_key(cell) for cell in next(reader)]
        rows = {}
        for row in reader:
            rows[reader.line_num + skipped] = [cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table: {error}.") from None
    while not header[-1]:
        header.pop()
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path}: two columns are called '{twice[0]}'. Rename one.")
    rows = {line: row for line, row in rows.items() if any(row) and row[: len(header)] != header}
    for line, row in rows.items():
        if len(row) < len(header) or any(row[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells under {len(header)} headers. Mend or remove the "
                f"line; a value that holds '{delimiter}' needs quotes."
            )
    cells = [row[: len(header)] for row in rows.values()]
    return pd.DataFrame(cells, index=list(rows), columns=header, dtype=object), delimiter
