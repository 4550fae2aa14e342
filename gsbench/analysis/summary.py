"""One row of a results table."""

import math
from dataclasses import dataclass

from gsbench.analysis.curves import cost_to_target, value_of
from gsbench.analysis.groups import Group, Section
from gsbench.analysis.intervals import Estimate, median_estimate

# The share of its runs that a method may lose and still rank by its medians.
_RELIABLE = 0.25


@dataclass(frozen=True)
class Row:
    group: Group
    runs: int
    reached: int
    diverged: int
    failed: int
    cost: Estimate | None
    values: dict[str, Estimate]
    """For the objective and each of `Section.measures`, with the sign turned so that lower is better."""
    standing: tuple[float, ...]
    """Sorts the best first, by the medians of the section's criterion. `Verdict.ranked` also heeds the tests."""

    @property
    def final(self) -> Estimate:
        """The final objective."""
        return self.values["objective"]


def summarize(group: Group, section: Section) -> Row:
    """A group's medians and counts. A run that diverged or failed counts as the worst."""
    costs = [cost_to_target(run, section.target, section.unit) for run in group.runs] if section.target else []
    cost, reached = median_estimate(costs) if costs else None, sum(map(math.isfinite, costs))
    values = {
        measure: median_estimate([value_of(run, measure, section.unit) for run in group.runs])
        for measure in dict.fromkeys((*section.measures, "objective"))
    }
    statuses = [run.status for run in group.runs]
    runs, diverged, failed = len(statuses), statuses.count("diverged"), statuses.count("failed")
    lost = (diverged + failed) / runs
    by_cost = (cost.median, -reached / runs) if cost and section.criterion == "cost" else ()
    medians = *by_cost, values[section.measures[0]].median
    # A median hides what befalls fewer than half of the seeds, and so would flatter a method that often diverges.
    standing = math.isinf(medians[0]), lost > _RELIABLE, *medians, lost
    return Row(group, runs, reached, diverged, failed, cost, values, standing)


def leading(rows: list[Row], most: int) -> list[Row]:
    """All the rows if there are few; else each label's best, in the rows' order."""
    if len(rows) <= most:
        return rows
    by_label: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: row.standing):
        by_label.setdefault(row.group.label, []).append(row)
    kept = {id(row) for ranked in by_label.values() for row in ranked[: max(1, most // 2 // len(by_label))]}
    return [row for row in rows if id(row) in kept]
