"""A suite in words and tables: a row for each method, and a column for each problem."""

import math
from collections.abc import Callable
from typing import Any

from gsbench.reporting.tables.table import Cell, Divergences, Number, Table
from gsbench.results.stats.curves import as_loss, median
from gsbench.results.stats.groups import target_text
from gsbench.results.stats.suite import LARGEST_RATIO, Mean, Suite, SuiteProblem
from gsbench.results.stats.wording import listed, printable

# A cell, and what ranks it in its column: lower is better.
_Entry = tuple[Cell, float]


def _cost(problem: SuiteProblem, label: str) -> _Entry:
    costs = problem.costs(label)
    row = problem.rows[label]
    if row.failed == row.runs or not len(costs):
        return "failed" if row.failed else "unpaired", math.inf
    if math.isfinite(cost := median(costs)):
        return Number(cost), cost
    reached = sum(map(math.isfinite, costs))
    return f"{reached}/{len(costs)} reach" if reached else "never", math.inf


def _final(problem: SuiteProblem, label: str) -> _Entry:
    metric = problem.verdict.section.final_metric
    row = problem.rows[label]
    if math.isfinite(value := row.values[metric].median):
        return Number(as_loss(value, metric)), value
    return "failed" if row.failed > row.diverged else "diverged", math.inf


def _by_problem(suite: Suite, entry: Callable[[SuiteProblem, str], _Entry]) -> list[list[_Entry]]:
    return [
        [entry(problem, label) if label in problem.rows else ("missing", math.inf) for label in suite.scores]
        for problem in suite.problems
    ]


def _table(title: str, suite: Suite, headers: list[str], columns: list[list[_Entry]]) -> Table:
    rows = [[printable(label), *(column[row][0] for column in columns)] for row, label in enumerate(suite.scores)]
    bold = {
        (row, index)
        for index, column in enumerate(columns, 1)
        for row, (_, rank) in enumerate(column)
        if rank == min(other for _, other in column) < math.inf
    }
    return Table(printable(title), ["optimizer", *headers], rows, bold=bold, names_its_subject=True)


def _score(score: Mean) -> _Entry:
    interval = score.interval and (round(score.interval[0], 2), round(score.interval[1], 2))
    return Number(round(score.value, 2), interval), -score.value


def _diverged(suite: Suite, label: str) -> _Entry:
    rows = [problem.rows[label] for problem in suite.problems if label in problem.rows]
    return Divergences(sum(row.diverged for row in rows), sum(row.runs for row in rows)), math.inf


def suite_tables(title: str, suite: Suite) -> list[Table]:
    """The scores beside each problem's cost to target, and then each problem's final value."""
    problems = [problem.title for problem in suite.problems]
    sections = [problem.verdict.section for problem in suite.problems]
    units = " or ".join(dict.fromkeys(section.unit for section in sections))
    finals = " or ".join(dict.fromkeys(section.final_metric for section in sections))
    scores = list(map(_score, suite.scores.values()))
    costs = [scores, *_by_problem(suite, _cost), [_diverged(suite, label) for label in suite.scores]]
    return [
        _table(f"{title}: score, and median {units} to target", suite, ["score", *problems, "diverged"], costs),
        _table(f"{title}: median final {finals}", suite, problems, _by_problem(suite, _final)),
    ]


def suite_notes(suite: Suite) -> list[str]:
    notes = [
        f"On each seed the cheapest method gets 1, and one that needs {LARGEST_RATIO:g} times as much, or never "
        "arrives, gets 0. The score is the mean over seeds and problems, and its interval is for these problems."
    ]
    for label in suite.scores:
        missing = suite.missing(label)
        if missing:
            notes.append(f"{label} is missing from {listed(missing)}, and gets 0 there.")
    for problem in suite.problems:
        if not problem.seeds:
            notes.append(f"{problem.title} is not scored, because its methods share no seed.")
        elif problem.target is None:
            notes.append(f"{problem.title} has no target, and no method made steady progress there, so all get 0.")
        elif problem.target.derived:
            notes.append(
                f"{problem.title} has no target, so the weakest method set one: {target_text(problem.target)}."
            )
        if len(problem.rows) < len(problem.verdict.rows):
            notes.append(f"On {problem.title} a label's best setting stands for it, picked on the same seeds.")
    return list(map(printable, notes))


def suite_headline(suite: Suite) -> str:
    incomplete = [label for label in suite.scores if suite.missing(label)]
    caveat = f" Missing from some problems, and scored 0 there: {listed(incomplete)}." if incomplete else ""
    return printable(_standing(suite) + caveat)


def _standing(suite: Suite) -> str:
    (best, score), *others = suite.scores.items()
    if not score.value:
        return f"No method reaches the target on any of the {len(suite.scored)} problems."
    tied = [best, *(label for label, other in others if math.isclose(other.value, score.value))]
    text = f"The best score over {len(suite.scored)} problems, {score.value:.2f}, goes to {listed(tied)}"
    if score.interval is None:
        return f"{text}. One seed gives no interval; run more with --seeds."
    text += f", 95% interval {score.interval[0]:.2f} to {score.interval[1]:.2f}."
    leads = {label: suite.lead(best, label) for label, _ in others}
    level = [label for label, lead in leads.items() if lead.interval is None or lead.interval[0] <= 0]
    if level:
        return f"{text} It is not detectably ahead of {listed(level)}."
    second, lead = next(iter(leads.items()))
    ahead = f"ahead of {second}" if len(others) == 1 else f"ahead of every other method, and of {second}"
    low, high = lead.interval or (math.nan, math.nan)
    return f"{text} It is {ahead} by {lead.value:.2f} ({low:.2f} to {high:.2f})."


def suite_records(suite: Suite) -> list[dict[str, Any]]:
    """A record for each method, for JSON and data frames."""
    return [
        {
            "protocol": suite.problems[0].verdict.section.first.protocol,
            "optimizer": label,
            "score": score.value,
            "interval": score.interval,
            "missing": suite.missing(label),
            "points": {problem.title: float(problem.points(label).mean()) for problem in suite.scored},
        }
        for label, score in suite.scores.items()
    ]
