"""`gsbench sweep`: tunes each optimizer on an equal budget, and reruns the winners on fresh seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count, islice
from pathlib import Path
from typing import Any

from gsbench.core.errors import ExecutionError, InputError
from gsbench.core.oracle import BatchSize
from gsbench.engine.session import Request, Session
from gsbench.loading.plugins import user_traceback
from gsbench.planning.grid import Entry
from gsbench.planning.plan import Plan
from gsbench.planning.specs import OptimizerSpec, Task
from gsbench.results.collection import Results
from gsbench.results.manifest import Findings, Manifest
from gsbench.results.tuning import Tuning
from gsbench.studies.export import write_recipe
from gsbench.tuning.criterion import Criterion
from gsbench.tuning.scale import Scale, measure_scale
from gsbench.tuning.space import given_ranges, spaces_of
from gsbench.tuning.tuner import ROUNDS, Trial, Tuner

_FIRST_TUNING_SEED = 1_000_000
# On networks every trial runs this share of the budget, and the better third goes on to all of it.
_SCREENING_SHARE = 0.25


@dataclass(frozen=True)
class Tuned:
    winners: list[OptimizerSpec]
    findings: list[Tuning]
    effort: str
    """Winners are compared only with those of the same effort."""

    def request(self, plan: Plan, task: Task) -> Request:
        return Request(task, self.winners, plan.recipe.seeds, plan.target, "tuned", self.effort)


def check_search(plan: Plan, task: Task) -> None:
    """What can be checked of the `search` block without measuring the problem."""
    Criterion.of(plan, task)
    for entry in plan.entries:
        given_ranges(plan, entry)


def effort(plan: Plan, task: Task) -> tuple[int, list[int]]:
    """Trials per optimizer, and the tuning seeds, which are none of the recipe's."""
    search, reported = plan.recipe.search, set(plan.recipe.seeds)
    trials, seeds = (96, 6) if task.shape.lanes else (16, 2)
    unused = (seed for seed in count(_FIRST_TUNING_SEED) if seed not in reported)
    return search.trials or trials, list(islice(unused, search.seeds or seeds))


class _Tuning:
    def __init__(self, plan: Plan, task: Task, session: Session) -> None:
        self.criterion, self._session = Criterion.of(plan, task), session
        self.trials, self.seeds = effort(plan, task)
        self._task = replace(task, metrics=tuple(dict.fromkeys(("objective", self.criterion.metric))))
        self._screened: dict[Tuner, list[Any]] = {}

    def _score(self, trials: Sequence[Trial], task: Task, title: str) -> None:
        request = Request(task, [trial.setting for trial in trials], self.seeds)
        for trial, runs in zip(trials, self._session.runs(request, title), strict=True):
            trial.score, trial.start = self.criterion.score(runs), self.criterion.start(runs)
            trial.failed |= any(run.status == "failed" for run in runs)

    def _screen(self, proposed: dict[Tuner, list[Trial]], title: str) -> None:
        task = self._task
        budget = task.budget * _SCREENING_SHARE
        short = replace(task, budget=budget, evaluations=math.ceil(task.evaluations * _SCREENING_SHARE))
        self._score([trial for trials in proposed.values() for trial in trials], short, f"{title}, screening")
        for tuner, trials in proposed.items():
            seen = self._screened.setdefault(tuner, [])
            seen += [(trial.score.diverged, trial.score.final, trial.point[0]) for trial in trials]
            for trial in trials:
                own = (trial.score.diverged, trial.score.final, trial.point[0])
                trial.stopped_early = own > sorted(seen)[(len(seen) - 1) // 3]

    def run_round(self, tuners: Sequence[Tuner], round_: int) -> None:
        title, is_scan = f"tuning {round_ + 1}/{ROUNDS}", round_ == ROUNDS - 1
        proposed = {
            tuner: [Trial(point, tuner.space.setting(point.tolist()), is_scan) for point in tuner.propose(round_)]
            for tuner in tuners
        }
        if not self._task.shape.lanes:
            self._screen(proposed, title)
        self._score([t for trials in proposed.values() for t in trials if not t.stopped_early], self._task, title)
        for tuner, trials in proposed.items():
            tuner.trials += trials


def tune(plan: Plan, entries: Sequence[Entry], task: Task, session: Session) -> Tuned:
    tuning = _Tuning(plan, task, session)

    @cache
    def scale_at(batch_size: BatchSize) -> Scale:
        try:
            with task.plugins().running():
                return measure_scale(
                    task, tuning.seeds[0], batch_size, "cpu" if session.options.scheduler else session.devices[0]
                )
        except InputError:
            raise
        except Exception as error:
            raise ExecutionError(f"the problem's scale could not be measured:\n{user_traceback(error)}") from None

    spaces = [space for entry in entries for space in spaces_of(plan, entry, scale_at, task.shape.batch_norm)]
    plan.require_within_limit(len(spaces) * tuning.trials * len(tuning.seeds))
    for space in spaces:  # A range that the optimizer refuses should be refused before any work.
        space.setting([item.low for item in space.dimensions])
        space.setting([item.high for item in space.dimensions])
    tuners = [Tuner(space, tuning.trials, plan.recipe.search.method) for space in spaces]
    for round_ in range(ROUNDS):
        tuning.run_round(tuners, round_)
    shared = task.problem.component.name, plan.name, tuning.seeds
    winners = {(tuner.best.setting.label, tuner.best.setting.key): tuner.best.setting for tuner in tuners}
    spent = f"{tuning.trials} trials on {len(tuning.seeds)} seeds, for {tuning.criterion.title}"
    return Tuned(list(winners.values()), [tuner.findings(tuning.criterion, *shared) for tuner in tuners], spent)


def sweep(plan: Plan, session: Session) -> tuple[Results, Path]:
    """The winners' runs, and a recipe that holds the winners."""
    plan.require_optimizers()
    task = session.task(plan)
    tuned = tune(plan, plan.entries, task, session)
    manifest = Manifest(f"{plan.name}-sweep", "sweep", dict(plan.document), findings=Findings(tuned.findings))
    results = session.experiment(manifest, [tuned.request(plan, task)])
    return results, write_recipe(
        session.store, manifest, plan, task, tuned.winners, f"The winners of a sweep of {plan.name}."
    )
