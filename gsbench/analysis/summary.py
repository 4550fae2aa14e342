"""One row of a results table."""

import math
from dataclasses import dataclass

from gsbench.analysis.curves import cost_to_target, final_badness
from gsbench.analysis.groups import Group, Section
from gsbench.analysis.intervals import Estimate, median_estimate


@dataclass(frozen=True)
class Row:
    group: Group
    runs: int
    reached: int
    diverged: int
    failed: int
    cost: Estimate | None
    final: Estimate

    @property
    def standing(self) -> tuple[float, ...]:
        """Sorts the best first. A median whose interval has no upper end ranks below any that has."""
        cost = self.cost.rank if self.cost else ()
        return *cost, -self.reached / self.runs, *self.final.rank, (self.diverged + self.failed) / self.runs


def summarize(group: Group, section: Section) -> Row:
    costs = [cost_to_target(run, section.target, section.unit) for run in group.runs] if section.target else []
    statuses = [run.status for run in group.runs]
    return Row(
        group,
        runs=len(statuses),
        reached=sum(map(math.isfinite, costs)),
        diverged=statuses.count("diverged"),
        failed=statuses.count("failed"),
        cost=median_estimate(costs) if costs else None,
        final=median_estimate([final_badness(run) for run in group.runs]),
    )


def leading(rows: list[Row], most: int) -> list[Row]:
    """All the rows if there are few; else each label's best, in the rows' order."""
    if len(rows) <= most:
        return rows
    by_label: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: row.standing):
        by_label.setdefault(row.group.label, []).append(row)
    kept = {id(row) for ranked in by_label.values() for row in ranked[: max(1, most // 2 // len(by_label))]}
    return [row for row in rows if id(row) in kept]
