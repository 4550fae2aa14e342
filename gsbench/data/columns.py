"""Turns a table's columns of text into features and targets, by the rules in docs/data.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gsbench.core.errors import InputError, suggest
from gsbench.core.memory import require_memory
from gsbench.data.delimited import Cells, read_cells
from gsbench.data.header import column_key
from gsbench.data.kinds import counts_rows, is_compact_dates, is_identifier, kind_of, labelled
from gsbench.data.notation import Notation
from gsbench.data.numbers import DecimalMark, read_numbers
from gsbench.data.table import Table
from gsbench.data.totals import find_totals

_MOST_CATEGORIES = 20
_CONSTANT = "dropped, because it is constant or empty"


@dataclass(frozen=True)
class Column:
    name: str
    cells: pa.Array
    lines: np.ndarray
    values: np.ndarray
    """NaN where a cell is no number."""
    unread: np.ndarray
    """The cells that are neither numbers nor gaps."""
    ambiguous: np.ndarray

    @cached_property
    def text(self) -> pa.DictionaryArray:
        return self.cells.cast(pa.string()).fill_null("").dictionary_encode()

    def only(self, rows: np.ndarray) -> "Column":
        if rows.all():
            return self
        arrays = (self.lines, self.values, self.unread, self.ambiguous)
        return Column(self.name, self.cells.filter(pa.array(rows)), *(array[rows] for array in arrays))

    def numbers(self, path: Path, remedy: str) -> np.ndarray:
        """The values, once every cell has proved to be a gap or one certain number."""
        if self.unread.any():
            row = int(self.unread.argmax())
            raise InputError(
                f"{path}, line {self.lines[row]}: the column '{self.name}' looks numeric, but '{self.cells[row]}' "
                f"is not a number like its others. {remedy}"
            )
        if self.ambiguous.any():
            row = int(self.ambiguous.argmax())
            raise InputError(
                f"{path}, line {self.lines[row]}: '{self.cells[row]}' in the column '{self.name}' could hold a "
                "decimal mark or a thousands mark. Set `decimal: point` or `decimal: comma`."
            )
        return self.values


class Features(NamedTuple):
    arrays: list[np.ndarray]
    note: str | None = None


def _columns(cells: Cells, decimal: DecimalMark | None) -> dict[str, Column]:
    numbers = {name: read_numbers(column, cells.decimal) for name, column in cells.columns.items()}
    notation, columns = Notation.of(numbers.values(), cells.delimiter, decimal), {}
    for name, read in numbers.items():
        values, ambiguous = notation.values(read)
        columns[name] = Column(name, cells.columns[name], cells.lines, values, np.isnan(values) & ~read.gaps, ambiguous)
    return columns


def _data_rows(path: Path, columns: Sequence[Column], notes: list[str]) -> np.ndarray:
    """Which rows are not totals."""
    lines = columns[0].lines
    numbers = [column.values for column in columns if not column.unread.all()]
    totals = find_totals(numbers, [column.text for column in columns if column.unread.any()], len(lines))
    if totals.doubtful is not None:
        raise InputError(
            f"{path}, line {lines[totals.doubtful]}: this row is labelled as a total, but is not the sum of the "
            "others. Remove it, or if it is data, change its label."
        )
    if totals.rows:
        first, more = lines[totals.rows[0]], len(totals.rows) - 1
        which = f"line {first} and {more} more dropped, because they are totals"
        notes.append(f"{which} of other rows" if more else f"line {first} dropped, because it is a total of the others")
    rows = np.ones(len(lines), bool)
    rows[totals.rows] = False
    return rows


def _targets(path: Path, column: Column, classes: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number or label, and whether it has one."""
    if classes:
        is_text = column.unread.any() or len(np.unique(column.values[~np.isnan(column.values)])) < 2
    else:
        is_text = column.unread.any() and kind_of(column.text.dictionary) != "numbers"
    if is_text:
        labels, codes = labelled(column.text)
        return labels[codes], (labels != "")[codes]
    return column.numbers(path, "Mend the value, or remove the line."), ~np.isnan(column.values)


def _one_hot(column: Column, forced: bool) -> Features:
    # Counting comes first, since a column of names has as many labels as rows.
    if not forced and (count := len(column.text.dictionary)) > 10 * _MOST_CATEGORIES:
        return Features([], f"dropped, because it is text with {count} different values")
    labels, codes = labelled(column.text)
    if len(labels) < 2:
        return Features([], _CONSTANT)
    if not forced and len(labels) > _MOST_CATEGORIES:
        return Features([], f"dropped, because it is text with {len(labels)} different values")
    require_memory(24 * len(labels) * len(codes), f"the column '{column.name}' as {len(labels)} categories")
    return Features([codes == code for code in range(1, len(labels))], f"{len(labels)} categories, one-hot encoded")


def _features(path: Path, column: Column) -> Features:
    kind = kind_of(column.text.dictionary) if column.unread.any() else "numbers"
    if kind == "text":
        return _one_hot(column, forced=False)
    values = column.values
    gaps = np.count_nonzero(np.isnan(values))
    known = values[~np.isnan(values)] if gaps else values
    if kind == "dates" or (len(known) and is_compact_dates(known)):
        return Features([], "dropped, because it holds dates or times")
    column.numbers(path, "Mend the value, or list the column under `categorical` or `drop`.")
    if not len(known) or known.min() == known.max():
        return Features([], _CONSTANT)
    if gaps:
        return Features([values], f"{gaps} of {len(values)} values missing, filled with the median")
    if is_identifier(column.name, values):
        return Features([], "dropped, because it numbers the rows")
    if len(values) >= 10 and values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1 and counts_rows(values):
        return Features([values], "kept, although it counts the rows; list it under `drop` if it is no feature")
    return Features([values])


def read_delimited(
    path: Path,
    target: str,
    categorical: Sequence[str] = (),
    drop: Sequence[str] = (),
    decimal: DecimalMark | None = None,
    classes: bool = False,
) -> Table:
    """A CSV or TSV file's features, unscaled and with NaN for gaps, and its targets.

    Args:
        path: The file.
        target: The column to predict.
        categorical: Columns to encode one-hot, whatever they hold.
        drop: Columns to leave out.
        decimal: The decimal mark of the columns that do not show theirs.
        classes: Whether the targets are labels, which need not be numbers.
    """
    key, forced, dropped = column_key(target), set(map(column_key, categorical)), set(map(column_key, drop))
    cells = read_cells(path, target, forced | {key} if classes else forced)
    for name in (*categorical, *drop):
        if column_key(name) not in cells.columns:
            raise InputError(f"{path} has no column '{name}'. {suggest(name, cells.columns)}")
    too_few = InputError(f"{path} needs at least two rows with a value for '{target}'.")
    if len(cells.lines) < 2:
        raise too_few
    columns, notes = _columns(cells, decimal), list(cells.notes)
    rows = _data_rows(path, list(columns.values()), notes)
    targets, has_target = _targets(path, columns.pop(key).only(rows), classes)
    if has_target.sum() < 2:
        raise too_few
    if lost := len(targets) - has_target.sum():
        notes.append(f"{lost} of {len(targets)} rows dropped, because they have no '{key}'")
    rows[rows.copy()] = has_target
    arrays: list[np.ndarray] = []
    for name, column in columns.items():
        if name not in dropped:
            made = _one_hot(column.only(rows), forced=True) if name in forced else _features(path, column.only(rows))
            arrays += made.arrays
            notes += [f"column '{name}': {made.note}"] if made.note else []
    if not arrays:
        raise InputError(f"{path} has no usable column beside '{target}'.")
    return Table(np.array(arrays, float).T, targets[has_target], tuple(notes))
