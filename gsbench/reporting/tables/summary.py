"""A section's summary table."""

import math
from collections.abc import Sequence
from typing import Any

from gsbench.reporting.tables.table import Cell, Divergences, Number, Table
from gsbench.results.record import HELD_OUT
from gsbench.results.stats.curves import as_loss
from gsbench.results.stats.groups import Section
from gsbench.results.stats.intervals import FEWEST_FOR_AN_INTERVAL, Estimate
from gsbench.results.stats.verdict import Row, Verdict
from gsbench.results.stats.wording import measure_title, number, printable


def own_sign(estimate: Estimate, measure: str) -> Estimate:
    middle, *ends = (as_loss(value, measure) for value in estimate)
    return Estimate(middle, min(ends), max(ends))


def _cell(estimate: Estimate, runs: int, infinite: str) -> Cell:
    if not math.isfinite(estimate.median):
        return infinite
    return Number(estimate.median, (estimate.low, estimate.high) if runs > 1 else None)


def _never(row: Row) -> str:
    if not row.reached:
        return "never"
    return "most never" if 2 * row.reached < row.runs else "half never"


def _best(values: Sequence[float], column: int) -> set[tuple[int, int]]:
    least = min(values)
    worth_marking = len(values) > 1 and least < math.inf
    return {(row, column) for row, value in enumerate(values) if value == least and worth_marking}


def conditions_text(section: Section) -> str:
    text = f"target {section.goal}" if section.target else "no target"
    for unit, amount in section.first.conditions.get("budget", {}).items():
        text += f", budget {number(amount, 7)} {unit}"
    return printable(text)


def shown_order(verdict: Verdict) -> list[Row]:
    """The best first. A grid of fixed settings is easier to read in its own order."""
    is_grid = len({row.group.label for row in verdict.rows}) < len(verdict.rows)
    return verdict.rows if is_grid and verdict.section.first.protocol != "tuned" else verdict.ranked


def summary_table(verdict: Verdict, rows: Sequence[Row] | None = None) -> Table:
    """A row for each method. In the criterion's column the verdict's leader is bold, and elsewhere the best median."""
    section = verdict.section
    rows = shown_order(verdict) if rows is None else rows
    columns: dict[str, list[Cell]] = {"optimizer": [row.group.name for row in rows]}
    bold: set[tuple[int, int]] = set()

    def mark_best(medians: list[float], decides: bool) -> None:
        leader = verdict.ranked[0].standing
        if decides:
            medians = [value if row.standing == leader else math.inf for value, row in zip(medians, rows, strict=True)]
        bold.update(_best(medians, len(columns)))

    costs = [row.cost for row in rows if row.cost]
    if costs:
        mark_best([cost.median for cost in costs], section.criterion == "cost")
        cells = [_cell(cost, row.runs, _never(row)) for cost, row in zip(costs, rows, strict=True)]
        columns[f"{section.unit} to target"] = cells
        columns["reached"] = [f"{row.reached}/{row.runs}" for row in rows]
    for index, measure in enumerate(section.measures):
        mark_best([row.values[measure].median for row in rows], index == 0 and section.criterion != "cost")
        header = printable(measure.replace("_", " ")) if measure.startswith(HELD_OUT) else measure_title(measure)
        columns[header] = [
            _cell(
                own_sign(row.values[measure], measure), row.runs, "failed" if row.failed > row.diverged else "diverged"
            )
            for row in rows
        ]
    columns["diverged"] = [Divergences(row.diverged, row.runs) for row in rows]
    if any(row.failed for row in rows):
        columns["failed"] = [f"{row.failed}/{row.runs}" for row in rows]
    by_row = [list(cells) for cells in zip(*columns.values(), strict=True)]
    title = f"{section.title}: {conditions_text(section)}"
    ranges = 1 < min(row.runs for row in verdict.rows) < FEWEST_FOR_AN_INTERVAL
    return Table(title, list(columns), by_row, bold=bold, names_its_subject=True, brackets_are_ranges=ranges)


def summary_records(verdict: Verdict) -> list[dict[str, Any]]:
    """The same rows with every number on its own, for CSV. `final` is the objective."""
    section = verdict.section
    records = []
    for row in shown_order(verdict):
        record = {"problem": section.title, "optimizer": row.group.name, "target": section.goal, "unit": section.unit}
        counts = {"runs": row.runs, "reached": row.reached, "diverged": row.diverged, "failed": row.failed}
        others = {name: own_sign(value, name) for name, value in row.values.items() if name != "objective"}
        estimates = {"cost": row.cost, "final": row.final, **others}
        parts = {
            f"{name}_{part}": getattr(value, part, None)
            for name, value in estimates.items()
            for part in Estimate._fields
        }
        records.append({**record, **counts, **parts})
    return records
