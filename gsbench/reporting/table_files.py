"""Which tables go into which LaTeX file, and under which labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from gsbench.reporting.document import Part
from gsbench.reporting.emphasis import main_parts, problem_of, prominence
from gsbench.reporting.latex import Labelled, label_name
from gsbench.reporting.table import Cell, Table

_MOST_JOINED = 4


def labelled_tables(name: str, parts: Sequence[Part]) -> list[list[Labelled]]:
    """Each part's tables, with labels that begin with the report's `name`. A part's notes go below its first."""
    taken: Counter[str] = Counter()
    labelled: list[list[Labelled]] = []
    for part in parts:
        labelled.append([])
        for table in part.tables:
            stem = f"{name}:{label_name(part.title)}"
            taken[stem] += 1
            label = stem if taken[stem] == 1 else f"{stem}:{taken[stem]}"
            named = table.title.startswith(re.split("[,:]", part.title)[0])
            labelled[-1].append(Labelled(table, label, () if labelled[-1] else part.notes, "" if named else part.title))
    return labelled


def _joined(parts: Sequence[Part]) -> Table:
    """The problems' tables one below the other. A problem that lacks a column leaves it empty."""
    tables = [part.tables[0] for part in parts]
    headers = list(dict.fromkeys(header for table in tables for header in table.headers))
    rows: list[list[Cell]] = []
    bold, blocks = set(), {}
    for part, table in zip(parts, tables, strict=True):
        blocks[len(rows)] = problem_of(part) + table.title.removeprefix(part.title)
        bold |= {(len(rows) + row, headers.index(table.headers[column])) for row, column in table.bold}
        by_header = [dict(zip(table.headers, cells, strict=True)) for cells in table.rows]
        rows += [[cells.get(header, "") for header in headers] for cells in by_header]
    title = f"Results on {len(parts)} problems{parts[0].title.replace(problem_of(parts[0]), '')}"
    return Table(title, headers, rows, tables[0].text_columns, bold, blocks)


def _joined_notes(parts: Sequence[Part]) -> list[str]:
    problems = defaultdict(list)
    for part in parts:
        for note in part.notes:
            problems[note].append(problem_of(part))
    return [note if len(own) == len(parts) else f"({', '.join(own)}) {note}" for note, own in problems.items()]


def main_table(name: str, parts: Sequence[Part]) -> Labelled | None:
    """The one table that a paper would print, labelled with the report's `name`. Many problems get a column each."""
    main = [part for part in main_parts(parts) if part.tables]
    suites = [part for part in sorted(parts, key=prominence) if part.suite]
    if len(main) > _MOST_JOINED and suites:
        main = suites[:1]
    if len(main) > 1:
        return Labelled(_joined(main), name, _joined_notes(main))
    return Labelled(main[0].tables[0], name, main[0].notes) if main else None
