"""A suite in words and tables: a row for each method, and a column for each problem."""

import math
from collections.abc import Callable
from typing import Any

from gsbench.analysis.curves import badness, median
from gsbench.analysis.groups import target_text
from gsbench.analysis.suite import LARGEST_RATIO, Contest, Mean, Suite
from gsbench.analysis.wording import listed, printable
from gsbench.reporting.table import Cell, Number, Table

# A cell, and what ranks it in its column: lower is better.
_Entry = tuple[Cell, float]


def _cost(contest: Contest, label: str) -> _Entry:
    costs, row = contest.costs(label), contest.rows[label]
    if row.failed == row.runs or not len(costs):
        return "failed" if row.failed else "unpaired", math.inf
    if math.isfinite(cost := median(costs)):
        return Number(cost), cost
    reached = sum(map(math.isfinite, costs))
    return f"{reached}/{len(costs)} reach" if reached else "never", math.inf


def _final(contest: Contest, label: str) -> _Entry:
    metric, row = contest.verdict.section.final_metric, contest.rows[label]
    if math.isfinite(value := row.values[metric].median):
        return Number(badness(value, metric)), value
    return "failed" if row.failed > row.diverged else "diverged", math.inf


def _by_problem(suite: Suite, entry: Callable[[Contest, str], _Entry]) -> list[list[_Entry]]:
    return [
        [entry(contest, label) if label in contest.rows else ("missing", math.inf) for label in suite.scores]
        for contest in suite.contests
    ]


def _table(title: str, suite: Suite, headers: list[str], columns: list[list[_Entry]]) -> Table:
    rows = [[printable(label), *(column[row][0] for column in columns)] for row, label in enumerate(suite.scores)]
    bold = {
        (row, index)
        for index, column in enumerate(columns, 1)
        for row, (_, rank) in enumerate(column)
        if rank == min(other for _, other in column) < math.inf
    }
    return Table(printable(title), ["optimizer", *headers], rows, bold=bold)


def _score(score: Mean) -> _Entry:
    interval = score.interval and (round(score.interval[0], 2), round(score.interval[1], 2))
    return Number(round(score.value, 2), interval), -score.value


def _diverged(suite: Suite, label: str) -> _Entry:
    rows = [contest.rows[label] for contest in suite.contests if label in contest.rows]
    return f"{sum(row.diverged for row in rows)}/{sum(row.runs for row in rows)}", math.inf


def suite_tables(title: str, suite: Suite) -> list[Table]:
    """The scores beside each problem's cost to target, and then each problem's final value."""
    problems = [contest.title for contest in suite.contests]
    sections = [contest.verdict.section for contest in suite.contests]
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
        if missing := suite.missing(label):
            notes.append(f"{label} is missing from {listed(missing)}, and gets 0 there.")
    for contest in suite.contests:
        if not contest.seeds:
            notes.append(f"{contest.title} is not scored, because its methods share no seed.")
        elif contest.target is None:
            notes.append(f"{contest.title} has no target, and no method made steady progress there, so all get 0.")
        elif contest.target.derived:
            notes.append(
                f"{contest.title} has no target, so the weakest method set one: {target_text(contest.target)}."
            )
        if len(contest.rows) < len(contest.verdict.rows):
            notes.append(f"On {contest.title} a label's best setting stands for it, picked on the same seeds.")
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
            "protocol": suite.contests[0].verdict.section.first.protocol,
            "optimizer": label,
            "score": score.value,
            "interval": score.interval,
            "missing": suite.missing(label),
            "points": {contest.title: float(contest.points(label).mean()) for contest in suite.scored},
        }
        for label, score in suite.scores.items()
    ]
