"""The four commands that run something. Python and the command line both build these."""

import logging
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from gsbench.api.reports import options, parse_target
from gsbench.api.results import Results
from gsbench.core.errors import InputError
from gsbench.core.writing import free_name
from gsbench.data.sources import DataFinder
from gsbench.engine.session import Session
from gsbench.loading.registry import resolve
from gsbench.planning.plan import Plan, RecipeSource, load_plan, read_recipe
from gsbench.recipe.catalog import find_recipe
from gsbench.recipe.overlay import addressed, entries_of
from gsbench.recipe.suite import read_suite
from gsbench.results.record import Run
from gsbench.studies.expectations import judge
from gsbench.studies.packing import Packer
from gsbench.studies.run import check_runnable, run_plan

log = logging.getLogger("gsbench")


def assignments(overrides: Sequence[str], target: str | float | None = None, **values: Any) -> list[str]:
    """`--set` lines, with the options that are short for one. `search_trials` stands for `search.trials`."""
    lines = [*overrides, *(f"{key.replace('_', '.')}={value}" for key, value in values.items() if value is not None)]
    if goal := parse_target(target):
        lines.append(f"target={{metric: {goal.metric}, value: {goal.value}}}")
    return lines


def problems_to_compare(recipes: Sequence[RecipeSource], suite: str | Path | None) -> list[RecipeSource]:
    """The suite's recipes and then the others, each once."""
    sources: list[RecipeSource] = [*(read_suite(suite) if suite else ()), *recipes]
    found = [item if isinstance(item, Mapping) else find_recipe(str(item)) for item in sources or ["phase"]]
    return [item for index, item in enumerate(found) if item not in found[:index]]


def _failures(runs: Iterable[Run], what: str) -> Iterator[str]:
    """Each distinct error once, with the runs that met it."""
    labels: dict[str | None, list[str]] = defaultdict(list)
    for run in runs:
        if run.status == "failed":
            labels[run.error].append(run.label)
    for error, own in labels.items():
        yield f"{len(own)} of the {what} of {', '.join(dict.fromkeys(own))} failed:\n{error}"


def _is_optimizer(name: str) -> bool:
    try:
        resolve("optimizers", name, Path.cwd())
    except InputError:
        return False
    return True


@dataclass
class Command(ABC):
    recipes: Sequence[RecipeSource]
    overrides: Sequence[str]

    @cached_property
    def plans(self) -> list[Plan]:
        """The recipes, with the overrides applied."""
        plans: list[Plan] = []
        for plan in map(self._plan, self.recipes):
            plans.append(replace(plan, name=free_name(f"{plan.name}{{}}", {other.name.lower() for other in plans})))
        return plans

    def _plan(self, recipe: RecipeSource) -> Plan:
        return load_plan(recipe, self.overrides)

    def check(self) -> None:
        """Refuse what can be refused without touching any data."""
        for plan in self.plans:
            plan.require_optimizers()

    @abstractmethod
    def _study(self, session: Session) -> Results: ...

    @abstractmethod
    def _arguments(self, recipes: Sequence[str]) -> list[str]:
        """The command line that does the same, given files that hold the plans."""

    def _labels_for(self, name: str) -> list[str]:
        """A plug-in's path changes when it is packed, and its label does not."""
        if ".py:" not in name:
            return [name]
        return list(dict.fromkeys(label for plan in self.plans for label in plan.labels(name)))

    def _keep_for_reproduction(self, results: Results, session: Session) -> None:
        used = {id(plugin): plugin for run in results.runs for plugin in run.plugins}
        packer = Packer(DataFinder(session.options.data_dir, offline=True), self.plans, list(used.values()))
        packer.packed.arguments = self._arguments([packer.add_recipe(plan) for plan in self.plans])
        for plan, path in zip(self.plans, results.recipes, strict=False):
            packer.add_found(f"{plan.name}-settings", load_plan(path))
        for manifest in results.experiments:
            manifest.reproduction = packer.packed
            session.store.save(manifest)

    def perform(self, session: Session) -> Results:
        results = self._study(session)
        self._keep_for_reproduction(results, session)
        results.failures = [*_failures(session.failed_trials, "trial runs"), *_failures(results.runs, "runs")]
        for failure in results.failures:
            log.warning("%s", failure)
        return results


@dataclass
class RunCommand(Command):
    def check(self) -> None:
        check_runnable(self.plans[0])

    def _arguments(self, recipes: Sequence[str]) -> list[str]:
        return ["run", *recipes]

    def _study(self, session: Session) -> Results:
        (plan,) = self.plans
        found = run_plan(plan, session)
        return Results(found.runs, found.experiments, expectations=list(judge(plan, found)))


@dataclass
class SweepCommand(Command):
    def _arguments(self, recipes: Sequence[str]) -> list[str]:
        return ["sweep", *recipes]

    def _study(self, session: Session) -> Results:
        from gsbench.studies.sweep import sweep

        found, winners = sweep(self.plans[0], session)
        return Results(found.runs, found.experiments, recipes=[winners])


@dataclass
class CompareCommand(Command):
    names: Sequence[str]
    cost: str
    tune: bool

    def _plan(self, recipe: RecipeSource) -> Plan:
        return load_plan(recipe, self.overrides, also=[name for name in self.names if name not in self._only_labels])

    @cached_property
    def _only_labels(self) -> list[str]:
        """Names that mean something only in the recipes that define them. On other problems they are missing."""
        entries = [entry for recipe in self.recipes for entry in entries_of(read_recipe(recipe)[1])]
        return [name for name in self.names if addressed(entries, name) and not _is_optimizer(name)]

    def _arguments(self, recipes: Sequence[str]) -> list[str]:
        names = [label for name in self.names for label in self._labels_for(name)]
        flags = [word for recipe in recipes for word in ("--recipe", recipe)] + options(cost=self.cost)
        flags += [] if self.tune else ["--no-tune"]
        if any(name.startswith("-") for name in names):
            return ["compare", *flags, "--", *names]
        return ["compare", *names, *flags]

    def _study(self, session: Session) -> Results:
        from gsbench.studies.compare import compare

        found, winners = compare(self.plans, self.names, session, self.cost, self.tune)
        return Results(found.runs, found.experiments, recipes=winners)


@dataclass
class ProbeCommand(Command):
    optimizer: str | None
    batch_size: int | None
    points: int | None
    trajectories: int | None

    def _plan(self, recipe: RecipeSource) -> Plan:
        return load_plan(recipe, self.overrides, also=[self.optimizer] if self.optimizer else [])

    def _arguments(self, recipes: Sequence[str]) -> list[str]:
        followed = self.optimizer and self._labels_for(self.optimizer)[0]
        extent = options(batch_size=self.batch_size, points=self.points, trajectories=self.trajectories)
        return ["probe", *recipes, *options(optimizer=followed), *extent]

    def _study(self, session: Session) -> Results:
        from gsbench.studies.probe import probe

        found, suggested = probe(
            self.plans[0], session, self.optimizer, self.batch_size, self.points, self.trajectories
        )
        return Results(found.runs, found.experiments, recipes=[suggested] if suggested else [])
