"""The tables of a report."""

import math
from collections.abc import Sequence
from typing import Any

from gsbench.analysis.curves import final_badness, median
from gsbench.analysis.intervals import Estimate
from gsbench.analysis.paired import Comparison, Share
from gsbench.analysis.summary import Row
from gsbench.analysis.verdict import Verdict
from gsbench.analysis.wording import number, printable, setting_text
from gsbench.reporting.table import Cell, Number, Table


def _estimate(estimate: Estimate, runs: int, infinite: str) -> Cell:
    if not math.isfinite(estimate.median):
        return infinite
    return Number(estimate.median, (estimate.low, estimate.high) if runs > 1 else None)


def _best(ranks: Sequence[tuple[float, ...]], column: int) -> set[tuple[int, int]]:
    least = min(ranks)
    worth_marking = len(ranks) > 1 and least[-1] < math.inf
    return {(row, column) for row, rank in enumerate(ranks) if rank == least and worth_marking}


def summary_table(verdict: Verdict, rows: Sequence[Row] | None = None) -> Table:
    section, rows = verdict.section, verdict.rows if rows is None else rows
    columns: dict[str, list[Cell]] = {"optimizer": [row.group.name for row in rows]}
    bold = set()
    if costs := [row.cost for row in rows if row.cost]:
        bold |= _best([cost.rank for cost in costs], 1)
        columns[f"{section.unit} to target"] = [
            _estimate(
                cost,
                row.runs,
                "most never" if 0 < 2 * row.reached < row.runs else "half never" if row.reached else "never",
            )
            for cost, row in zip(costs, rows, strict=True)
        ]
        columns["reached"] = [f"{row.reached}/{row.runs}" for row in rows]
    bold |= _best([row.final.rank for row in rows], len(columns))
    columns["final objective"] = [
        _estimate(row.final, row.runs, "failed" if row.failed > row.diverged else "diverged") for row in rows
    ]
    if "test_accuracy" in section.metrics:
        errors = [median([final_badness(run, "test_accuracy") for run in row.group.runs]) for row in rows]
        bold |= _best([(error,) for error in errors], len(columns))
        columns["test accuracy"] = [f"{-error:.1%}" if math.isfinite(error) else "n/a" for error in errors]
    columns["diverged"] = [f"{row.diverged}/{row.runs}" for row in rows]
    if any(row.failed for row in rows):
        columns["failed"] = [f"{row.failed}/{row.runs}" for row in rows]
    budget = "".join(
        f", budget {number(amount, 7)} {unit}" for unit, amount in section.first.conditions.get("budget", {}).items()
    )
    title = f"{section.title}: {'target ' * bool(section.target)}{section.goal}{budget}"
    return Table(
        printable(title), list(columns), [list(cells) for cells in zip(*columns.values(), strict=True)], bold=bold
    )


def summary_records(verdict: Verdict) -> list[dict[str, Any]]:
    """The same rows with every number on its own, for CSV."""
    section = verdict.section
    return [
        {"problem": section.title, "optimizer": row.group.name, "target": section.goal, "unit": section.unit}
        | {name: getattr(row, name) for name in ("runs", "reached", "diverged", "failed")}
        | {
            f"{name}_{part}": getattr(estimate, part, None)
            for name, estimate in (("cost", row.cost), ("final", row.final))
            for part in Estimate._fields
        }
        for row in verdict.rows
    ]


def _share(share: Share, seeds: int) -> str:
    return f"{share.count / seeds:.0%} [{share.interval[0]:.0%}, {share.interval[1]:.0%}]"


def comparison_tables(comparisons: Sequence[Comparison], unit: str) -> list[Table]:
    pairs: list[list[Cell]] = [
        [
            f"{item.a} / {item.b}",
            Number(item.ratio, item.interval),
            f"{item.wins}-{item.losses}-{item.seeds - item.wins - item.losses}",
            number(item.p, 2),
            item.winner or "none",
        ]
        for item in comparisons
    ]
    shares = {
        name: [name, _share(item.reached[side], item.seeds), _share(item.diverged[side], item.seeds)]
        for item in comparisons
        for side, name in enumerate((item.a, item.b))
    }
    headers = ["A / B", f"ratio of {unit}", "won-lost-tied", "p (Holm)", "winner"]
    return (
        [Table("", headers, pairs), Table("", ["optimizer", "reached", "diverged"], list(shares.values()))]
        if pairs
        else []
    )


def tuning_table(findings: Sequence[dict[str, Any]]) -> Table:
    rows = [
        [
            printable(item["label"]),
            ", ".join(f"{key} {setting_text(item['best'].get(key))}" for key in item["searched"]),
            " to ".join(number(rate, 2) for rate in item["stable_lr"]) if item["stable_lr"] else "none",
        ]
        for item in findings
    ]
    first = findings[0]
    effort = f"{len(first['trials'])} trials each on {len(first['tuning_seeds'])} tuning seeds"
    title = f"{first['problem']}, tuned for {first['criterion']}: {effort}"
    return Table(printable(title), ["optimizer", "best settings", "stable lr"], rows, text_columns=2)


def tuning_notes(findings: Sequence[dict[str, Any]]) -> list[str]:
    notes = []
    for item in findings:
        if failed := item.get("failed_trials"):
            count = f"{failed} of {len(item['trials'])} trials"
            notes.append(f"{item['label']}: {count} failed with an error, so it was not tuned as well as the others.")
        if edges := " and ".join(item["on_edge"]):
            notes.append(f"{item['label']}: the best {edges} is still on the edge of what was searched.")
    return list(map(printable, notes))


def ranking_table(title: str, ranking: Sequence[tuple[str, float]]) -> Table:
    rows = [[printable(label), f"{rank:.2f}"] for label, rank in ranking]
    return Table(title, ["optimizer", "mean rank"], rows, bold=_best([(rank,) for _, rank in ranking], 1))
