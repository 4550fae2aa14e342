"""Markdown, LaTeX and CSV, each with users' text kept as text."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import orjson
from tabulate import tabulate

from gsbench.report.document import Part
from gsbench.report.tables import Table, summary_records
from gsbench.results.collection import Results

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    **{character: f"${character}$" for character in "<>"},
    **{"≤": r"$\le$", "≥": r"$\ge$", "∞": r"$\infty$", "×": r"$\times$", "·": r"$\cdot$", "−": "$-$"},
    **{"‖": r"$\|$", "∇": r"$\nabla$", "′": "$'$", "λ": r"$\lambda$", "Λ": r"$\Lambda$"},
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεζηθικμνξπρστυφχψω"},
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].title()}$" for letter in "ΓΔΘΞΠΣΦΨΩ"},
}


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


def _markdown_text(text: str) -> str:
    """An underscore inside a word, and brackets around numbers, mean nothing in Markdown."""
    escaped = re.sub(r"[\\`*|$~#]|(?<![^\W_])_|_(?![^\W_])|\[(?![-\d∞])|\](?=[(\[:])", r"\\\g<0>", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _tabulated(table: Table, style: str, escape: Callable[[str], str], bold: str) -> str:
    rows = [
        [bold % escape(cell) if (row, column) in table.bold else escape(cell) for column, cell in enumerate(cells)]
        for row, cells in enumerate(table.rows)
    ]
    aligned = ["left" if index < table.text_columns else "right" for index in range(len(table.headers))]
    return tabulate(rows, list(map(escape, table.headers)), style, disable_numparse=True, colalign=aligned)


def markdown(parts: Sequence[Part]) -> str:
    blocks = []
    for part in parts:
        blocks += [f"## {_markdown_text(part.title)}", _markdown_text(part.headline or "")]
        for table in part.tables:
            blocks += [_markdown_text(table.title), _tabulated(table, "pipe", _markdown_text, "**%s**")]
        blocks.append("\n".join(f"- {_markdown_text(note)}" for note in part.notes))
    return "\n\n".join(filter(None, blocks)) + "\n"


def latex(parts: Sequence[Part]) -> str:
    blocks = [r"% Needs \usepackage{booktabs}. Brackets are 95% intervals."]
    for table in (table for part in parts for table in part.tables):
        # tabulate's own booktabs style would escape the bold cells.
        rules = iter([r"\toprule", r"\midrule", r"\bottomrule"])
        lines = _tabulated(table, "latex_raw", _latex_text, r"\textbf{%s}").splitlines()
        comment = [f"% {table.title}"] if table.title else []
        blocks.append("\n".join([*comment, *(next(rules) if line == r"\hline" else line for line in lines)]))
    return "\n\n".join(blocks) + "\n"


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def summary_csv(parts: Sequence[Part]) -> str:
    records = [record for part in parts if part.verdict for record in summary_records(part.verdict)]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [*records[:1], *(map(_inert, record.values()) for record in records)]
    )
    return text.getvalue()


def curves_csv(results: Results) -> bytes:
    """`Results.to_dataframe` as CSV. orjson spells the numbers, many times faster than pandas does."""
    described = results.describe()
    settings = list(dict.fromkeys(name for description in described for name in description))
    columns = list(dict.fromkeys(name for run in results.runs for name in run.curve))

    def line(cells: Sequence[Any]) -> bytes:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerow(map(_inert, cells))
        return text.getvalue().encode()[:-1]

    blocks = [line([*settings, *columns]) + b"\n"]
    for run, description in zip(results.runs, described, strict=True):
        if length := len(run.curve["step"]):
            values = np.column_stack([run.curve.get(name, np.full(length, np.nan)) for name in columns])
            numbers = (
                orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2]
                .replace(b"null", b"")
                .replace(b".0,", b",")
            )
            lead = line([description.get(name) for name in settings]) + b","
            blocks.append(lead + numbers.replace(b"],[", b"\n" + lead) + b"\n")
    return b"".join(blocks)
