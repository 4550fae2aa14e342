"""The four commands that run something. Python and the command line both build these."""

import logging
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gsbench.api.reports import parse_target
from gsbench.api.results import Results
from gsbench.engine.session import Session
from gsbench.planning.plan import Plan, RecipeSource, load_plan
from gsbench.results.record import Run
from gsbench.studies.expectations import judge
from gsbench.studies.run import check_runnable, run_plan

log = logging.getLogger("gsbench")


def assignments(overrides: Sequence[str], target: str | float | None = None, **values: Any) -> list[str]:
    """`--set` lines, with the options that are short for one. `search_trials` stands for `search.trials`."""
    lines = [*overrides, *(f"{key.replace('_', '.')}={value}" for key, value in values.items() if value is not None)]
    if goal := parse_target(target):
        lines.append(f"target={{metric: {goal['metric']}, value: {goal['value']}}}")
    return lines


def _failures(runs: Iterable[Run], what: str) -> Iterator[str]:
    """Each distinct error once, with the runs that met it."""
    labels: dict[str | None, list[str]] = defaultdict(list)
    for run in runs:
        if run.status == "failed":
            labels[run.error].append(run.label)
    for error, own in labels.items():
        yield f"{len(own)} of the {what} of {', '.join(dict.fromkeys(own))} failed:\n{error}"


@dataclass
class Command(ABC):
    recipes: Sequence[RecipeSource]
    overrides: Sequence[str]

    @cached_property
    def plans(self) -> list[Plan]:
        """The recipes, with the overrides applied."""
        return [self._plan(recipe) for recipe in self.recipes]

    def _plan(self, recipe: RecipeSource) -> Plan:
        return load_plan(recipe, self.overrides)

    def check(self) -> None:
        """Refuse what can be refused without touching any data."""
        for plan in self.plans:
            plan.require_optimizers()

    @abstractmethod
    def _study(self, session: Session) -> Results: ...

    def perform(self, session: Session) -> Results:
        results = self._study(session)
        members = {run.id for run in results.runs}  # Finding a target runs these ahead of their experiment.
        trials = (run for run in session.failed_trials if run.id not in members)
        results.failures = [*_failures(trials, "trial runs"), *_failures(results.runs, "runs")]
        for failure in results.failures:
            log.warning("%s", failure)
        return results


@dataclass
class RunCommand(Command):
    def check(self) -> None:
        check_runnable(self.plans[0])

    def _study(self, session: Session) -> Results:
        (plan,) = self.plans
        found = run_plan(plan, session)
        return Results(found.runs, found.experiments, expectations=list(judge(plan, found)))


@dataclass
class SweepCommand(Command):
    def _study(self, session: Session) -> Results:
        from gsbench.studies.sweep import sweep

        found, winners = sweep(self.plans[0], session)
        return Results(found.runs, found.experiments, winners)


@dataclass
class CompareCommand(Command):
    names: Sequence[str]
    cost: str
    tune: bool

    def _plan(self, recipe: RecipeSource) -> Plan:
        return load_plan(recipe, self.overrides, also=self.names)

    def _study(self, session: Session) -> Results:
        from gsbench.studies.compare import compare

        found = compare(self.plans, self.names, session, self.cost, self.tune)
        return Results(found.runs, found.experiments)


@dataclass
class ProbeCommand(Command):
    optimizer: str | None
    batch_size: int | None
    points: int | None

    def _plan(self, recipe: RecipeSource) -> Plan:
        return load_plan(recipe, self.overrides, also=[self.optimizer] if self.optimizer else [])

    def _study(self, session: Session) -> Results:
        from gsbench.studies.probe import probe

        found, suggested = probe(self.plans[0], session, self.optimizer, self.batch_size, self.points)
        return Results(found.runs, found.experiments, suggested)
