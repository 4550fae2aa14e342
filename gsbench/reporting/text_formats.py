"""Markdown and CSV, each with users' text kept as text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import orjson

from gsbench.reporting.document import Part
from gsbench.reporting.results import Results
from gsbench.reporting.tables.summary import summary_records
from gsbench.reporting.tables.table import Number, Table


def _markdown_text(text: str) -> str:
    """An underscore inside a word, and brackets around numbers, mean nothing in Markdown."""
    escaped = re.sub(r"[\\`*|$~#]|(?<![^\W_])_|_(?![^\W_])|\[(?![-\d∞])|\](?=[(\[:])", r"\\\g<0>", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown(parts: Sequence[Part]) -> str:
    blocks = []
    for part in parts:
        blocks += [f"## {_markdown_text(part.title)}", _markdown_text(part.headline or "")]
        for table in part.tables:
            blocks += [_markdown_text(table.title), table.tabulated("pipe", _markdown_text, "**%s**")]
        blocks.append("\n".join(f"- {_markdown_text(note)}" for note in part.notes))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def _csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, cells) for cells in rows)
    return text.getvalue()


def table_csv(table: Table) -> str:
    """`table` with every digit of its numbers, and a column for each end of an interval."""
    columns: list[list[Any]] = []
    for header, *cells in zip(table.headers, *table.rows, strict=True):
        columns.append([header, *(cell.value if isinstance(cell, Number) else str(cell) for cell in cells)])
        intervals = [cell.interval if isinstance(cell, Number) else None for cell in cells]
        for side, name in enumerate(("low", "high") if any(intervals) else ()):
            columns.append([f"{header} {name}", *(ends[side] if ends else "" for ends in intervals)])
    return _csv(zip(*columns, strict=True))


def summary_csv(parts: Sequence[Part]) -> str:
    records = [record for part in parts if part.verdict for record in summary_records(part.verdict)]
    names = list(dict.fromkeys(name for record in records for name in record))  # Problems differ in their metrics.
    return _csv([names, *([record.get(name) for name in names] for record in records)])


def curves_csv(results: Results) -> bytes:
    """`Results.to_dataframe` as CSV. orjson spells the numbers, many times faster than pandas does."""
    described = results.describe()
    settings = list(dict.fromkeys(name for description in described for name in description))
    columns = list(dict.fromkeys(name for run in results.runs for name in run.curve))

    def line(cells: Sequence[Any]) -> bytes:
        return _csv([cells]).encode()[:-1]

    blocks = [line([*settings, *columns]) + b"\n"]
    for run, description in zip(results.runs, described, strict=True):
        length = len(run.curve["step"])
        if length:
            values = np.column_stack([run.curve.get(name, np.full(length, np.nan)) for name in columns])
            numbers = (
                orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2]
                .replace(b"null", b"")
                .replace(b".0,", b",")
            )
            lead = line([description.get(name) for name in settings]) + b","
            blocks.append(lead + numbers.replace(b"],[", b"\n" + lead) + b"\n")
    return b"".join(blocks)
