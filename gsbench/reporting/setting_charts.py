"""Charts of outcomes against settings, from a grid's rows or from a sweep's trials."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gsbench.analysis.notes import rate_of
from gsbench.analysis.verdict import Verdict
from gsbench.analysis.wording import printable
from gsbench.reporting.chart import GREY, Chart, Style, Trace, padded, suits_log
from gsbench.results.tuning import Tuning


class Outcome(NamedTuple):
    rate: float
    clip: float | None
    score: float
    """Not finite where the setting missed the target or diverged."""
    diverged: bool
    on_rate_line: bool = True


def grid_outcomes(verdict: Verdict) -> tuple[dict[str, list[Outcome]], str]:
    by_label: dict[str, list[Outcome]] = defaultdict(list)
    costs = any(row.cost and math.isfinite(row.cost.median) for row in verdict.rows)
    for row in verdict.rows:
        if rate := rate_of(row):
            score = row.cost.median if costs and row.cost else row.final.median
            by_label[printable(row.group.label)].append(
                Outcome(rate, row.group.optimizer.get("clip"), score, row.diverged > 0)
            )
    return by_label, f"{verdict.section.unit} to target" if costs else "final objective"


def trial_outcomes(findings: Sequence[Tuning]) -> tuple[dict[str, list[Outcome]], str]:
    by_label: dict[str, list[Outcome]] = defaultdict(list)
    for item in findings:
        for trial in item.trials:
            counts = trial.misses <= item.misses and not trial.stopped_early
            outcome = Outcome(
                trial.lr,
                trial.clip,
                trial.score if counts and trial.score is not None else math.inf,
                trial.diverged > 0,
                trial.rate_scan,
            )
            by_label[printable(item.label)].append(outcome)
    return by_label, findings[0].criterion


def sensitivity_chart(
    title: str, outcomes: dict[str, list[Outcome]], score_label: str, styles: dict[str, Style]
) -> Chart | None:
    """The best score at each rate. Crosses on the top edge mark rates at which runs diverged."""
    pick = max if score_label.endswith("accuracy") else min
    chart = Chart("rate-sensitivity", title, "rate", score_label, x_log=True)
    blowups = {}
    for label, own in outcomes.items():
        by_rate = defaultdict(list)
        for outcome in (outcome for outcome in own if outcome.on_rate_line):
            by_rate[outcome.rate].append(outcome)
        if len(rates := sorted(by_rate)) > 2:
            scores = [
                pick((o.score for o in by_rate[rate] if math.isfinite(o.score)), default=math.nan) for rate in rates
            ]
            name = f"{label} (no rate works)" if np.isnan(scores).all() else label
            chart.traces.append(Trace(name, np.array(rates), np.array(scores), styles[label], "marked"))
            blowups[label] = np.array([rate for rate in rates if all(o.diverged for o in by_rate[rate])])
    finite = np.array([score for trace in chart.traces for score in trace.y if math.isfinite(score)])
    if not len(finite):
        return None
    chart.y_log = suits_log(finite)
    chart.y_range = padded(finite, chart.y_log)
    for label, x in blowups.items():
        chart.traces.append(
            Trace(label, x, np.full(len(x), chart.y_range[1]), styles[label], "crosses", in_legend=False)
        )
    if any(map(len, blowups.values())):
        chart.traces.append(Trace("runs diverged", np.zeros(0), np.zeros(0), GREY, "crosses"))
    return chart


def stability_chart(title: str, label: str, outcomes: Sequence[Outcome], score_label: str) -> Chart | None:
    placed = [outcome for outcome in outcomes if isinstance(outcome.clip, float | int)]
    if len({outcome.rate for outcome in placed}) < 2 or len({outcome.clip for outcome in placed}) < 2:
        return None
    rate, clip, score, diverged = np.array([outcome[:4] for outcome in placed], float).T
    scored = np.isfinite(score) & (diverged == 0)
    missed, lost = ~scored & (diverged == 0), diverged == 1
    traces = [
        Trace("finished", rate[scored], clip[scored], GREY, "cells", shades=score[scored], in_legend=False),
        Trace(
            "missed the target" if "target" in score_label else "stopped early",
            rate[missed],
            clip[missed],
            Style("#AAAAAA"),
            "points",
        ),
        Trace("runs diverged", rate[lost], clip[lost], Style("#D55E00"), "crosses"),
    ]
    traces = [trace for trace in traces if len(trace.x)]
    return Chart(f"stability-{label}", f"{title}: {label}", "rate", "clip", traces, True, True, shade_label=score_label)
