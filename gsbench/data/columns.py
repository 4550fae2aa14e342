"""Turns a table's columns of text into features, by the rules in docs/data.md."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gsbench.core.errors import InputError, suggest
from gsbench.data.delimited import column_key, read_cells
from gsbench.data.table import Table, standardized

_GAPS = {"", "?", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "."}
_MOST_CATEGORIES = 20
# Also units, money, dates and percentages: they hold numbers, so they are not categories.
_STARTS_LIKE_A_NUMBER = r"[\s(<>=~'+\-$€£¥]*(?:[A-Z]{3} )?[.,]?\d"
_DECIMAL_COMMA = r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?"
_THOUSANDS = r"[-+]?[1-9]\d{0,2}(?:[.,]\d{3})+"


def _without_gaps(cells: pd.Series) -> pd.Series:
    return cells[~cells.str.lower().isin(_GAPS)].str.replace("−", "-")


def _uses_decimal_commas(columns: Sequence[pd.Series], delimiter: str) -> bool:
    """Only if some cell, such as 0,5, can be read in no other way."""
    cells = pd.concat(columns)
    commas = cells[cells.str.contains(",", regex=False)]
    proof = commas.str.fullmatch(_DECIMAL_COMMA) & ~commas.str.fullmatch(_THOUSANDS)
    return delimiter != "," and bool(proof.any())


def _numbers(path: Path, cells: pd.Series, decimal_commas: bool) -> pd.Series | None:
    """The column as numbers, or None if it is text. A mixture is refused."""
    spelled = cells
    if decimal_commas:
        # Beside decimal commas, 1.234 could be either of two numbers.
        dotted = cells.str.contains(".", regex=False) & cells.str.fullmatch(_THOUSANDS)
        spelled = cells.mask(dotted, "").str.replace(",", ".")
    values = pd.to_numeric(spelled, errors="coerce").astype(float)
    unread = cells[~np.isfinite(values)]
    if unread.empty:
        return values
    if cells.drop_duplicates().str.match(_STARTS_LIKE_A_NUMBER).mean() <= 0.1:
        return None
    raise InputError(
        f"{path}, line {unread.index[0]}: the column '{cells.name}' looks numeric, but '{unread.iloc[0]}' "
        "is not a plain number. Mend the value, or list the column under `categorical` or `drop`."
    )


def _features(
    path: Path, cells: pd.Series, rows: pd.Index, is_categorical: bool, decimal_commas: bool
) -> tuple[list[np.ndarray], str | None]:
    """One column's features, and a note if anything was done to it."""
    numbers = None if is_categorical else _numbers(path, cells, decimal_commas)
    gaps = len(rows) - len(cells)
    if numbers is not None:
        if numbers.nunique() < 2:
            return [], "dropped, because it is constant or empty"
        note = f"{gaps} of {len(rows)} values missing, filled with the median" if gaps else None
        return [numbers.reindex(rows).fillna(numbers.median()).to_numpy()], note
    labels = cells.map(column_key).reindex(rows, fill_value="")
    kinds = sorted(labels.unique())
    if len(kinds) < 2:
        return [], "dropped, because it is constant or empty"
    if len(kinds) > _MOST_CATEGORIES and not is_categorical:
        return [], f"dropped, because it is text with {len(kinds)} different values"
    return [(labels == kind).to_numpy(float) for kind in kinds[1:]], f"{len(kinds)} categories, one-hot encoded"


def read_delimited(path: Path, target: str, categorical: Sequence[str], drop: Sequence[str]) -> Table:
    frame, delimiter = read_cells(path, target)
    for name in (*categorical, *drop):
        if column_key(name) not in frame.columns:
            raise InputError(f"{path} has no column '{name}'. {suggest(name, frame.columns)}")
    target_cells = _without_gaps(frame[column_key(target)])
    if len(target_cells) < 2:
        raise InputError(f"{path} needs at least two rows with a value for '{target}'.")
    notes = []
    if lost := len(frame) - len(target_cells):
        notes.append(f"{lost} of {len(frame)} rows dropped, because they have no '{target_cells.name}'")
    if "" in frame.columns:
        notes.append("columns without a header dropped")
    rows, skipped = target_cells.index, {"", *map(column_key, (target, *drop))}
    columns = [_without_gaps(frame.loc[rows, name]) for name in frame.columns if name not in skipped]
    decimal_commas = _uses_decimal_commas([target_cells, *columns], delimiter)
    features: list[np.ndarray] = []
    for cells in columns:
        made, note = _features(path, cells, rows, cells.name in map(column_key, categorical), decimal_commas)
        features += made
        notes += [f"column '{cells.name}': {note}"] if note else []
    if not features:
        raise InputError(f"{path} has no usable column beside '{target}'.")
    numbers = _numbers(path, target_cells, decimal_commas)
    targets = target_cells.map(column_key).to_numpy(str) if numbers is None else numbers.to_numpy()
    notes.append(f"{len(rows)} rows and {len(features)} features, standardized")
    return Table(standardized(np.column_stack(features)), targets, tuple(notes))
