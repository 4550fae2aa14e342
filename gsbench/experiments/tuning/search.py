"""Tunes some methods on one problem, equally, in independent studies, until their verdict is clear."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from gsbench.core.errors import ExecutionError, InputError
from gsbench.core.oracle import BatchSize
from gsbench.engine.devices import configured
from gsbench.engine.request import Request
from gsbench.engine.session import Session
from gsbench.experiments.tuning.budget import Study, TuningBudget, is_cheap, run_seconds
from gsbench.experiments.tuning.criterion import Criterion
from gsbench.experiments.tuning.findings import findings
from gsbench.experiments.tuning.method import methods_of
from gsbench.experiments.tuning.space import Scale, Space, measure_scale, threads_for_scale
from gsbench.experiments.tuning.trials import TrialRunner
from gsbench.experiments.tuning.tuner import ROUNDS, Trial, Tuner
from gsbench.experiments.tuning.turns import Turns, together
from gsbench.plugins.loader import user_traceback
from gsbench.recipe.entry import Entry
from gsbench.recipe.plan import Plan
from gsbench.recipe.specs import OptimizerSpec, RunSetup
from gsbench.results.findings import Checked, Tuning
from gsbench.results.stats.groups import sections_of
from gsbench.results.stats.verdict import Verdict


@dataclass(frozen=True)
class Found:
    recommended: list[OptimizerSpec]
    """One setting for each method."""
    findings: list[Tuning]
    requests: list[Request]
    """Each study's winner of each method, on that study's fresh seeds."""


class Search:
    """Making one checks the recipe's `search` block, and runs nothing.

    Args:
        plan: The recipe.
        entries: Those of its optimizers that are to be tuned.
        setup: The problem and budget.
    """

    def __init__(self, plan: Plan, entries: Sequence[Entry], setup: RunSetup) -> None:
        self.criterion = Criterion.of(plan, setup)
        self.methods = methods_of(plan, entries, setup.info.traits)
        self.tuning_budget = TuningBudget.of(plan, setup, len(self.methods))
        self.trial_runs = self.tuning_budget.runs(plan, len(self.methods))
        self._plan = plan
        self.seconds = run_seconds(plan, setup)
        others = {*setup.metrics, self.criterion.metric} - {"objective"}
        self.setup = replace(setup, metrics=("objective", *sorted(others)))
        self._cheap = is_cheap(plan, setup)
        self._runner = TrialRunner(self.setup, self.criterion, self._cheap)

    @property
    def at(self) -> dict[str, Any]:
        return self._plan.at

    def budget_as_for(self, seconds: float) -> None:
        self.tuning_budget = TuningBudget.of(self._plan, self.setup, len(self.methods), seconds)
        self.trial_runs = self.tuning_budget.runs(self._plan, len(self.methods))

    def tuners(self, session: Session, studies: Sequence[Study]) -> list[list[Tuner]]:
        """By method and study. Each study measures the problem's scale for itself."""
        device = "cpu" if session.options.scheduler else session.devices(self.setup)[0]

        @cache
        def scale_at(seed: int, batch_size: BatchSize) -> Scale:
            try:
                with self.setup.plugins().running():
                    return measure_scale(self.setup, seed, batch_size, device)
            except InputError:
                raise
            except Exception as error:
                raise ExecutionError(f"the problem's scale could not be measured:\n{user_traceback(error)}") from None

        by_method: list[list[Tuner]] = [[] for _ in self.methods]
        for study in studies:
            for method, tuners in zip(self.methods, by_method, strict=True):
                scale = scale_at(study.tuning_seeds[0], method.example.params["batch_size"])
                with self.setup.plugins(method.example).running(charging="optimizer"):
                    space = Space(method, scale)
                    # A range that the optimizer refuses should be refused before any work.
                    method.setting(space.values([item.low for item in space.dimensions]))
                    method.setting(space.values([item.high for item in space.dimensions]))
                tuners.append(Tuner(space, study, self.tuning_budget.trials, self._plan.recipe.search.method))
        return by_method

    def _proposed(self, tuner: Tuner, round_: int) -> list[Trial]:
        plugins = self.setup.plugins(tuner.space.method.example)
        with configured("cpu", threads_for_scale(self.setup), "full"), plugins.running(charging="optimizer"):
            return tuner.propose(round_)

    def _fresh_runs(self, tuner: Tuner, look: int) -> Request:
        budget, study = self.tuning_budget, tuner.study
        # Winners are compared only with those whose effort reads the same.
        effort = f"{budget.looks[look]} × {budget.trials} trials on {budget.seeds} seeds, for {self.criterion.title}"
        return Request(
            self.setup,
            [tuner.best.setting],
            study.fresh_seeds,
            target=self._plan.target,
            protocol="tuned",
            tuning=f"{effort}, replica {study.replica}" if study.replica else effort,
            study=study.index,
            held=tuner.space.method.identity,
            criterion=self.criterion.name,
            level=budget.level(look),
            recipe=self._plan.name,
            at=self._plan.at,
        )

    def axes(self) -> list[dict[str, Any]]:
        """For each method, the held settings that tell it from others of its label."""
        namesakes = defaultdict(list)
        for method in self.methods:
            namesakes[method.entry.label].append(method.held)
        return [
            {
                key: value
                for key, value in method.held.items()
                if any(held.get(key) != value for held in namesakes[method.entry.label])
            }
            for method in self.methods
        ]

    def _study(self, tuner: Tuner) -> Turns[None]:
        for round_ in range(ROUNDS):
            yield from self._runner.score(tuner, self._proposed(tuner, round_))

    def _recommend(self, tuners: Sequence[Tuner]) -> Turns[tuple[Tuner, Checked]]:
        """Of one method's studies, that whose winner is recommended."""
        if self._cheap and len(tuners) > 1 and not self.at:
            chosen, score, seeds = yield from self._runner.play_off(tuners)
        else:
            chosen = min(tuners, key=lambda tuner: tuner.best.standing)
            score, seeds = chosen.best.score, self.tuning_budget.seeds
        if not self.at:  # No one is shown the stable rates of every point.
            yield from self._runner.finish_scan(chosen)
        value = score.median_cost if self.criterion.target else self.criterion.shown(score.value)
        return chosen, Checked(None if value == math.inf else value, score.misses, seeds)

    def _is_clear(self, requests: Sequence[Request]) -> Turns[bool]:
        found = yield list(requests)
        runs = [
            replace(run, label=request.settings[0].label, **request.membership())
            for request, (own,) in zip(requests, found, strict=True)
            for run in own
        ]
        return all(Verdict(section).is_clear for section in sections_of(runs))

    def turns(self, session: Session, neighbour: Sequence[Tuning] = ()) -> Turns[Found]:
        """`neighbour` is what each method found at the nearest point. Each study starts from its own winner there."""
        studies = self.tuning_budget.draw(self._plan)
        by_method: list[list[Tuner]] = [[] for _ in self.methods]
        for look, count in enumerate(self.tuning_budget.looks):
            new = self.tuners(session, studies[len(by_method[0]) : count])
            for tuning, own in zip(neighbour, new, strict=False):
                for tuner, study in zip(own, tuning.studies, strict=True):
                    tuner.inherited = study.found
            yield from together(self._study(tuner) for own in new for tuner in own)
            by_method = [old + own for old, own in zip(by_method, new, strict=True)]
            requests = [self._fresh_runs(tuner, look) for own in by_method for tuner in own]
            if count == len(studies) or (yield from self._is_clear(requests)):
                break
        recommended = yield from together(map(self._recommend, by_method))
        where = self.setup.problem.class_ref.name, self._plan.name
        records = [
            replace(findings(own, *chosen, self.criterion, *where, axes), at=self._plan.at)
            for own, chosen, axes in zip(by_method, recommended, self.axes(), strict=True)
        ]
        return Found([tuner.best.setting for tuner, _ in recommended], records, requests)


def equalize(searches: Sequence[Search]) -> None:
    """Gives the points of one recipe the same studies, trials and seeds: those that the dearest can afford."""
    for search in searches:
        search.budget_as_for(max(other.seconds for other in searches))


def in_turn(searches: Sequence[Search], session: Session) -> Turns[list[Found]]:
    """One recipe's searches. Each point starts from the latest one that differs from it in a single key."""
    found: list[Found] = []
    for search in searches:
        near = [
            earlier.findings
            for other, earlier in zip(searches, found, strict=False)
            if sum(value != other.at[key] for key, value in search.at.items()) == 1
        ]
        found.append((yield from search.turns(session, near[-1] if near else ())))
    return found
