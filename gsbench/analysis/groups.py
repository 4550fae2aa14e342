"""Sorts runs into sections, which are never pooled, and groups, which are one setting over its seeds."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from gsbench.analysis.wording import differences, number, printable
from gsbench.core.digest import digest
from gsbench.results.record import COSTS, DIAGNOSTICS, Run

PROTOCOLS = {"tuned": "equal tuning", "recipe": "the recipe's settings", "suggested": "suggested settings"}


def higher_is_better(metric: str) -> bool:
    return metric.endswith("accuracy")


@dataclass(eq=False)
class Group:
    label: str
    name: str
    """The label, and the settings in which the group differs from others of that label."""
    runs: list[Run]

    @property
    def optimizer(self) -> dict[str, Any]:
        return self.runs[0].optimizer

    @property
    def settings(self) -> dict[str, Any]:
        """As they were given: `lr` is left out where it only follows from `normalized_lr`."""
        derived = "lr" if "normalized_lr" in self.optimizer else None
        return {key: value for key, value in self.optimizer.items() if key != derived}

    @property
    def measured(self) -> list[Run]:
        return [run for run in self.runs if run.status != "failed"]


@dataclass(eq=False)
class Section:
    title: str
    groups: list[Group]
    unit: str
    """What cost is counted in."""
    target: dict[str, Any] | None

    @property
    def first(self) -> Run:
        return self.groups[0].runs[0]

    @property
    def columns(self) -> list[str]:
        """The curve columns that every measured run has."""
        curves = [run.curve for group in self.groups for run in group.measured]
        return [name for name in curves[0] if all(name in curve for curve in curves)] if curves else []

    @property
    def metrics(self) -> list[str]:
        return [name for name in self.columns if name not in COSTS + DIAGNOSTICS]

    @property
    def goal(self) -> str:
        if self.target is None:
            return "no target"
        sign = "≥" if higher_is_better(self.target["metric"]) else "≤"
        return printable(f"{self.target['metric']} {sign} {number(self.target['value'], 4)}")


def _groups(runs: list[Run]) -> list[Group]:
    by_setting: dict[tuple[str, str], list[Run]] = defaultdict(list)
    for run in runs:
        by_setting[run.label, digest(run.optimizer)].append(run)
    groups = [Group(label, label, members) for (label, _), members in by_setting.items()]
    by_label: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        by_label[group.label].append(group)
    for label, members in by_label.items():
        for group, text in zip(members, differences([group.settings for group in members]), strict=True):
            group.name = printable(f"{label} ({text})" if text else label)
    return groups


def sections_of(runs: Iterable[Run], unit: str | None = None, target: dict[str, Any] | None = None) -> list[Section]:
    """`unit` and `target` default to the budget's unit and the experiment's target."""
    by_context: dict[tuple[Any, ...], list[Run]] = defaultdict(list)
    for run in runs:
        by_context[run.context, run.how_tuned].append(run)
    sections = []
    for members in by_context.values():
        budget_unit = next(iter(members[0].conditions.get("budget", ["gradients"])))
        section = Section("", _groups(members), unit or budget_unit, None)
        candidates = [target] if target else (run.target for run in members)
        metrics = section.metrics
        section.target = next((item for item in candidates if item and item["metric"] in metrics), None)
        sections.append(section)
    _entitle(sections)
    return sections


def _entitle(sections: list[Section]) -> None:
    for section in sections:
        run = section.first
        namesakes = {
            other.first.context: other.first for other in sections if other.first.problem["name"] == run.problem["name"]
        }
        texts = differences([other.problem | other.conditions for other in namesakes.values()])
        text = texts[list(namesakes).index(run.context)]
        title = f"{run.problem['name']} ({text})" if text else run.problem["name"]
        if any(other.first.protocol != "recipe" for other in sections):
            title += f", {PROTOCOLS.get(run.protocol, run.protocol)}"
        if run.tuning and any(
            other.first.tuning not in ("", run.tuning) for other in sections if other.first.context == run.context
        ):
            title += f" ({run.tuning})"
        section.title = printable(title)
