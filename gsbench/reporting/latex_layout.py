"""Breaks a table's cells into lines of LaTeX, so that it fits a column or else the page."""

import re
import textwrap
from dataclasses import dataclass

from gsbench.reporting.formula import Formula
from gsbench.reporting.latex_text import escaped
from gsbench.reporting.precision import Precision
from gsbench.reporting.table import Number, Table

# In points: the article class's column when it has two, and its text when it has one. Most journals give more.
COLUMN, PAGE = 229.0, 345.0
WIDEST = 469.0
"""Its text when it has two columns. A table wider still is cut in two, since scaling would make it illegible."""
LEAST_GAP, MOST_GAP = 4.0, 10.0

Cells = list[list[list[str]]]
"""By row and column, the lines of each cell. The headers are the first row."""


def points(latex: str) -> float:
    """About how wide the text is at \\footnotesize, in Computer Modern, which is wider than most fonts."""
    plain = re.sub(r"\\[a-zA-Z]+", "M", re.sub(r"\\(textbf|boldmath |scriptsize )|[${}^]|\\(?=\W|_)", "", latex))
    width = sum(
        2.6 if sign in " ,.[]()ijlf" else 6.5 if sign.isupper() or sign in "mw%=<>+" else 4.25 for sign in plain
    )
    return width * (1.15 if r"\textbf" in latex else 0.94 if r"\scriptsize" in latex else 1)


@dataclass(frozen=True)
class _Layout:
    stacked: bool = False
    """Whether headers wrap and intervals stand below their values."""
    characters: int = 1000
    """Where a column of words wraps."""

    def _words(self, text: str, characters: int) -> list[str]:
        tied = re.sub(r"(?<=\w) (?=[-\d])", "\N{NO-BREAK SPACE}", text)  # A setting stays with its value.
        lines = textwrap.wrap(tied, characters, break_long_words=False)
        return [escaped(line.replace("\N{NO-BREAK SPACE}", " ")) for line in lines] or [""]

    def _number(self, cell: Number, precision: Precision, bold: bool) -> list[str]:
        value, interval = precision.spell(cell)
        value = rf"\textbf{{\boldmath {value}}}" if bold and "$" in value else rf"\textbf{{{value}}}" if bold else value
        if interval and self.stacked:
            return [value, rf"{{\scriptsize {interval}}}"]
        return [f"{value} {interval}".strip()]

    def cells(self, table: Table) -> Cells:
        columns = [[cells[column] for cells in table.rows] for column in range(len(table.headers))]
        precisions = [Precision.of([cell for cell in column if isinstance(cell, Number)]) for column in columns]
        rows = [[self._words(header, 11 if self.stacked else 1000) for header in table.headers]]
        for row, cells in enumerate(table.rows):
            rows.append([])
            for column, cell in enumerate(cells):
                bold = (row, column) in table.bold
                if isinstance(cell, Number):
                    rows[-1].append(self._number(cell, precisions[column], bold))
                elif isinstance(cell, Formula):
                    rows[-1].append([cell.tex])
                else:
                    lines = self._words(cell, self.characters)
                    rows[-1].append([rf"\textbf{{{line}}}" for line in lines] if bold else lines)
        return rows


def table_width(cells: Cells, gap: float = LEAST_GAP) -> float:
    widths = [max(points(line) for lines in column for line in lines) for column in zip(*cells, strict=True)]
    return sum(widths) + gap * (len(widths) - 1)


def fitted(table: Table) -> tuple[Cells, float]:
    """The plainest layout that fits, and the room that it needs: a column if possible, or else the page."""
    layouts = [_Layout(), *(_Layout(True, characters) for characters in (1000, 40, 28, 18))]
    options = [layout.cells(table) for layout in layouts]
    for room, candidates in ((COLUMN, options[:4]), (PAGE, options)):
        for rows in candidates:
            if table_width(rows) <= room:
                return rows, room
    return options[-1], PAGE
