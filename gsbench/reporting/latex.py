"""Tables and figures as LaTeX floats, with captions and labels, that fit a column or else the page."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gsbench.reporting.formula import Formula
from gsbench.reporting.latex_text import escaped
from gsbench.reporting.precision import Precision
from gsbench.reporting.table import Number, Table

# In points: the article class's column when it has two, and its text when it has one. Most journals give more.
_COLUMN, _PAGE = 229.0, 345.0
_WIDEST = 469.0
"""Its text when it has two columns. A table wider still is cut in two, since scaling would make it illegible."""
_LEAST_GAP, _MOST_GAP = 4.0, 10.0
_LINES_ON_A_PAGE = 42
_FLOATS_IN_WAITING = 12
_PREAMBLE = r"% Needs \usepackage{booktabs}. With graphicx, a table wider than its column is scaled to fit."

Cells = list[list[list[str]]]
"""By row and column, the lines of each cell. The headers are the first row."""


def _points(latex: str) -> float:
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


def _width(cells: Cells, gap: float = _LEAST_GAP) -> float:
    widths = [max(_points(line) for lines in column for line in lines) for column in zip(*cells, strict=True)]
    return sum(widths) + gap * (len(widths) - 1)


def _fitted(table: Table) -> tuple[Cells, float]:
    """The plainest layout that fits, and the room that it needs: a column if possible, or else the page."""
    layouts = [_Layout(), *(_Layout(True, characters) for characters in (1000, 40, 28, 18))]
    options = [layout.cells(table) for layout in layouts]
    for room, candidates in ((_COLUMN, options[:4]), (_PAGE, options)):
        for rows in candidates:
            if _width(rows) <= room:
                return rows, room
    return options[-1], _PAGE


def _cell(lines: list[str], side: str, anchor: str) -> str:
    if len(lines) == 1:
        return lines[0]
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"


def _row(cells: list[list[str]], sides: str, anchor: str) -> str:
    return " & ".join(_cell(lines, side, anchor) for lines, side in zip(cells, sides, strict=True)) + r" \\"


def _heading(text: str, columns: int, width: float) -> str:
    lines = [rf"\textit{{{escaped(line)}}}" for line in textwrap.wrap(text, max(20, int(width / 4.3)))]
    return rf"\multicolumn{{{columns}}}{{@{{}}l@{{}}}}{{{_cell(lines, 'l', 't')}}} \\"


def _tabular(table: Table, cells: Cells, shown: range, room: float) -> list[str]:
    headers, *rows = cells
    sides = "".join("l" if column < table.text_columns else "r" for column in range(len(headers)))
    gap = r" \addlinespace[2pt]" if any(len(lines) > 1 for row in rows for lines in row) else ""
    spare = (room - _width(cells)) / len(headers)
    body = []
    for row in shown:
        if row in table.headings or row == shown[0]:
            body.append(r"\midrule")
        if row in table.headings:
            body.append(_heading(table.headings[row], len(headers), _width(cells)) + gap)
        body.append(_row(rows[row], sides, "t") + gap)
    return [
        rf"\footnotesize\setlength{{\tabcolsep}}{{{min(_LEAST_GAP + max(0, spare), _MOST_GAP) / 2:.1f}pt}}",
        rf"\sbox0{{\begin{{tabular}}{{@{{}}{sides}@{{}}}}",
        r"\toprule",
        _row(headers, sides, "b"),
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi",
        r"\usebox0",
    ]


def _caption(table: Table, notes: str) -> str:
    sentences = [table.title.rstrip(".") or ", ".join(table.headers)]
    bracketed = any(isinstance(cell, Number) and cell.interval for cells in table.rows for cell in cells)
    if bracketed and "brackets" not in notes:  # With few seeds a note says that they are less.
        sentences.append("Brackets are 95% intervals")
    if table.bold:
        sentences.append("The best value is in bold")
    return escaped(". ".join(sentences) + ".")


def _pages(table: Table, cells: Cells, lines_left: float) -> Iterator[range]:
    """A float cannot break across pages, so a long table becomes several."""
    start, lines = 0, 0
    for row, own in enumerate(cells[1:]):
        height = max(map(len, own)) + 3 * (row in table.headings)
        if lines + height > lines_left and row > start:
            yield range(start, row)
            start, lines = row, 0
        lines += height
    yield range(start, len(table.rows))


def _floats(table: Table, label: str, notes: Sequence[str]) -> Iterator[str]:
    cells, room = _fitted(table)
    if _width(cells) > _WIDEST and len(table.headers) > table.text_columns + 1:
        words, middle = range(table.text_columns), (len(table.headers) + table.text_columns) // 2
        yield from _floats(table.only(range(middle)), label, notes)
        yield from _floats(table.only([*words, *range(middle, len(table.headers))]), f"{label}:c{middle}", ())
        return
    kind, below = "table*" if room == _PAGE else "table", " ".join(notes)
    pages = list(_pages(table, cells, max(10, _LINES_ON_A_PAGE - _points(below) / room)))
    for page, rows in enumerate(pages, 1):
        caption = _caption(table, below) if page == 1 else rf"Table~\ref{{{label}}}, continued."
        own_label = label if page == 1 else f"{label}-{page}"
        lines = [rf"\begin{{{kind}}}[tbp]", r"\centering", rf"\caption{{{caption}}}", rf"\label{{{own_label}}}"]
        lines += [r"\medskip", *_tabular(table, cells, rows, room)]
        if below and page == len(pages):
            lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{{escaped(below)}}}")
        yield "\n".join([*lines, rf"\end{{{kind}}}"])


@dataclass(frozen=True)
class Labelled:
    """A table, the name by which a paper refers to it, and the notes that go below it."""

    table: Table
    name: str
    notes: Sequence[str] = ()
    subject: str = ""
    """What the caption begins with, where the table's title does not name its problem."""

    @property
    def printed(self) -> Table:
        """A last column which only says that nothing diverged is not worth its width, so the caption says it."""
        table = self.table
        title = ". ".join(filter(None, (self.subject, table.title)))
        if table.headers[-1] == "diverged" and all(re.fullmatch(r"0/\d+", cells[-1]) for cells in table.texts):
            runs = {cells[-1].removeprefix("0/") for cells in table.texts}
            title += (
                f". Each row has {min(runs)} runs, and none diverged"
                if runs - {"1"} and len(runs) == 1
                else ". No run diverged"
            )
            table = table.only(range(len(table.headers) - 1))
        return replace(table, title=title)


def label_name(text: str) -> str:
    """`text` as a name that is safe in `\\label` and in a file name."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:60] or "results"


def tables_tex(tables: Sequence[Labelled]) -> str:
    """A file that holds `tables`, for `\\input`."""
    blocks = [_PREAMBLE]
    floats = (text for item in tables for text in _floats(item.printed, f"tab:{item.name}", item.notes))
    for count, text in enumerate(floats):
        if count and count % _FLOATS_IN_WAITING == 0:  # LaTeX stops if too many wait for a place.
            blocks.append(r"\clearpage")
        blocks.append(text)
    return "\n\n".join(blocks) + "\n"


def figure_tex(file: str, caption: str, name: str, width: float) -> str:
    """A float for `\\input`, which finds the image `file` beside itself.

    Args:
        file: The image's name.
        caption: Plain text.
        name: The label, after `fig:`.
        width: The image's width in inches. It is printed at that size, unless the column is narrower.
    """
    kind = "figure*" if width * 72.27 > 1.15 * _COLUMN else "figure"
    size = rf"\ifdim\linewidth<{width:.3f}in\linewidth\else{width:.3f}in\fi"
    lines = [
        r"% Needs \usepackage{graphicx}.",
        rf"\begin{{{kind}}}[tbp]",
        r"\centering",
        r"\edef\gsbenchfolder{\ifx\CurrentFilePath\empty\else\CurrentFilePath/\fi}",
        rf"\includegraphics[width={size}]{{\gsbenchfolder {file}}}",
        rf"\caption{{{escaped(caption)}}}",
        rf"\label{{fig:{name}}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"
