"""A table as data, which each output formats and escapes in its own way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from gsbench.reporting.formula import Formula
from gsbench.results.stats.wording import number


@dataclass(frozen=True)
class Number:
    """A measured value, kept as a number so that LaTeX can give its column one precision and CSV every digit."""

    value: float
    interval: tuple[float, float] | None = None
    digits: int | None = None
    """For a value such as p, whose precision is a count of significant digits in every output."""

    def __str__(self) -> str:
        if self.interval is None:
            return number(self.value, self.digits or 3)
        return f"{number(self.value)} [{number(self.interval[0])}, {number(self.interval[1])}]"


@dataclass(frozen=True)
class Divergences:
    count: int
    runs: int

    def __str__(self) -> str:
        return f"{self.count}/{self.runs}"


Cell = str | Number | Divergences | Formula


@dataclass
class Table:
    title: str
    headers: list[str]
    rows: Sequence[Sequence[Cell]]
    text_columns: int = 1
    """How many columns at the left hold words; the others hold numbers."""
    bold: set[tuple[int, int]] = field(default_factory=set)
    """Row and column of the best cells."""
    headings: dict[int, str] = field(default_factory=dict)
    """In a table of several problems: the row at which each begins, and its name."""
    names_its_subject: bool = False
    """Whether the title says which problem or suite this is."""
    brackets_are_ranges: bool = False
    """Whether the seeds are too few for 95% intervals."""

    @property
    def texts(self) -> list[list[str]]:
        """The cells as people read them."""
        return [list(map(str, cells)) for cells in self.rows]

    @property
    def widths(self) -> list[int]:
        """In characters, with the gap between columns."""
        return [max(map(len, column)) + 2 for column in zip(self.headers, *self.texts, strict=True)]

    def only(self, columns: Sequence[int]) -> "Table":
        """The table without its other columns."""
        return replace(
            self,
            headers=[self.headers[column] for column in columns],
            rows=[[cells[column] for column in columns] for cells in self.rows],
            bold={(row, columns.index(column)) for row, column in self.bold if column in columns},
        )

    def tabulated(self, style: str, escape: Callable[[str], str], bold: str) -> str:
        from tabulate import tabulate

        rows = [
            [bold % escape(cell) if (row, column) in self.bold else escape(cell) for column, cell in enumerate(cells)]
            for row, cells in enumerate(self.texts)
        ]
        aligned = ["left" if index < self.text_columns else "right" for index in range(len(self.headers))]
        return tabulate(rows, list(map(escape, self.headers)), style, disable_numparse=True, colalign=aligned)
