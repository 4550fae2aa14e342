"""A section's summary rows and paired comparisons, and what they amount to in one sentence."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from gsbench.analysis.groups import Section
from gsbench.analysis.paired import Comparison, compare_groups
from gsbench.analysis.summary import Row, leading, summarize
from gsbench.analysis.wording import number

MOST_CONTENDERS = 24


def _factors(*values: float) -> list[str]:
    """With enough digits to tell them from one another, and from 1."""
    for decimals in (1, 2, 3):
        texts = [f"{value:.{decimals}f}" if 0.1 < value < 100 else number(value, 2) for value in (*values, 1.0)]
        if len(set(texts)) == len({round(value, 6) for value in (*values, 1.0)}):
            break
    return texts[:-1]


def _divergences(item: Comparison) -> str:
    counts = [(name, share.count) for name, share in zip((item.a, item.b), item.diverged, strict=True)]
    return "".join(f"; {name} diverged on {count} of {item.seeds} seeds" for name, count in sorted(counts) if count)


def sentence(item: Comparison, unit: str) -> str:
    names, (low, high), ratio = [item.a, item.b], item.interval, item.ratio
    reached = [share.count for share in item.reached]
    # The cheaper method is named first, so the sentence does not depend on the order given.
    if item.winner == item.b or (item.winner is None and (ratio > 1 or (not ratio < 1 and item.b < item.a))):
        names.reverse()
        reached.reverse()
    else:
        ratio, low, high = (1 / value if value else math.inf for value in (ratio, high, low))
    factor, *ends = _factors(ratio, low, high)
    interval = f"95% interval {ends[0]} to {ends[1]}"
    if item.too_few_seeds:
        seeds = f"{item.seeds} seeds are" if item.seeds > 1 else "One seed is"
        text = f"{seeds} too few to tell {names[0]} from {names[1]}; run more with --seeds"
    elif item.winner and low > 1 and math.isfinite(ratio) and 2 * reached[0] > item.seeds:
        text = f"{names[0]} needs {factor}× fewer {unit} than {names[1]}, {interval}"
    elif item.winner:
        text = f"{names[0]} reaches the target on {reached[0]} of {item.seeds} seeds, and {names[1]} on {reached[1]}"
        if math.isnan(ratio) and 1 < low < math.inf:
            text += f", so it needs at least {ends[0]}× fewer {unit}"
    else:
        text = f"No detectable difference between {names[0]} and {names[1]}: "
        if math.isfinite(ratio) and 2 * min(reached) > item.seeds:
            text += f"the ratio of {unit} is {factor}, {interval}"
            if low > 1:
                text += f", which the paired test does not confirm (p = {number(item.p, 2)})"
        elif math.isnan(ratio) and min(reached) > item.wins + item.losses:
            text += "the start already meets the target, so set a tighter one"
        else:
            text += f"they reach the target on {reached[0]} and {reached[1]} of {item.seeds} seeds"
    return f"{text}{_divergences(item)}."


@dataclass
class Verdict:
    section: Section

    @cached_property
    def rows(self) -> list[Row]:
        return [summarize(group, self.section) for group in self.section.groups]

    @cached_property
    def contenders(self) -> list[Row]:
        return leading([row for row in self.rows if row.group.measured], MOST_CONTENDERS)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        groups = [row.group for row in self.contenders]
        return compare_groups(self.section, groups) if self.section.target else []

    @cached_property
    def against_leader(self) -> list[Comparison]:
        """The best method's comparisons, with the runner-up first."""
        ranked = [row.group.name for row in sorted(self.contenders, key=lambda row: (row.standing, row.group.name))]
        involved = [item for item in self.comparisons if ranked[0] in (item.a, item.b)]
        return sorted(involved, key=lambda item: max(ranked.index(item.a), ranked.index(item.b)))

    @property
    def headline(self) -> str:
        if self.against_leader:
            return sentence(self.against_leader[0], self.section.unit)
        best = min(self.rows, key=lambda row: row.standing)
        if not math.isfinite(best.final.median):
            return "Every setting diverged or failed on at least half of its seeds."
        lowest = ", the lowest here" if len(self.rows) > 1 and not self.section.target else ""
        return f"{best.group.name} ends at a median objective of {number(best.final.median)}{lowest}."

    def as_json(self) -> list[dict[str, Any]]:
        section = self.section
        shared = {"protocol": section.first.protocol, "problem": section.first.problem["name"], "cost": section.unit}
        return [
            asdict(item) | shared | {"target": section.target, "sentence": sentence(item, section.unit)}
            for item in self.comparisons
        ]


def overall_ranking(verdicts: Sequence[Verdict]) -> list[tuple[str, float]]:
    """Each label's mean rank over the problems, best first. Ties share their ranks."""
    ranks: dict[str, list[float]] = defaultdict(list)
    for verdict in verdicts:
        best: dict[str, tuple[float, ...]] = {}
        for row in sorted(verdict.rows, key=lambda row: row.standing):
            best.setdefault(row.group.label, row.standing)
        standings = list(best.values())
        for label, standing in best.items():
            ranks[label].append(standings.index(standing) + (standings.count(standing) + 1) / 2)
    means = [(label, sum(own) / len(own)) for label, own in ranks.items() if len(own) == len(verdicts)]
    return sorted(means, key=lambda item: (item[1], item[0]))
