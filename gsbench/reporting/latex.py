"""Tables and figures as LaTeX floats, with captions and labels, that fit a column or else the page."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gsbench.reporting.latex_layout import COLUMN, LEAST_GAP, MOST_GAP, PAGE, WIDEST, Cells, fitted, points, table_width
from gsbench.reporting.latex_text import escaped
from gsbench.reporting.table import Number, Table

_LINES_ON_A_PAGE = 42
_FLOATS_IN_WAITING = 12
_PREAMBLE = r"% Needs \usepackage{booktabs}. With graphicx, a table wider than its column is scaled to fit."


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
    spare = (room - table_width(cells)) / len(headers)
    body = []
    for row in shown:
        if row in table.headings or row == shown[0]:
            body.append(r"\midrule")
        if row in table.headings:
            body.append(_heading(table.headings[row], len(headers), table_width(cells)) + gap)
        body.append(_row(rows[row], sides, "t") + gap)
    return [
        rf"\footnotesize\setlength{{\tabcolsep}}{{{min(LEAST_GAP + max(0, spare), MOST_GAP) / 2:.1f}pt}}",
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
    cells, room = fitted(table)
    if table_width(cells) > WIDEST and len(table.headers) > table.text_columns + 1:
        words, middle = range(table.text_columns), (len(table.headers) + table.text_columns) // 2
        yield from _floats(table.only(range(middle)), label, notes)
        yield from _floats(table.only([*words, *range(middle, len(table.headers))]), f"{label}:c{middle}", ())
        return
    kind, below = "table*" if room == PAGE else "table", " ".join(notes)
    pages = list(_pages(table, cells, max(10, _LINES_ON_A_PAGE - points(below) / room)))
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
    kind = "figure*" if width * 72.27 > 1.15 * COLUMN else "figure"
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
