"""Tunes some methods on one problem, equally, in several independent studies."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from gsbench.core.errors import ExecutionError, InputError
from gsbench.core.oracle import BatchSize
from gsbench.engine.session import Request, Session
from gsbench.loading.plugins import user_traceback
from gsbench.planning.grid import Entry
from gsbench.planning.plan import Plan
from gsbench.planning.specs import OptimizerSpec, Task
from gsbench.results.tuning import Tuning
from gsbench.tuning.allowance import Allowance, is_cheap
from gsbench.tuning.criterion import Criterion
from gsbench.tuning.findings import findings
from gsbench.tuning.method import methods_of
from gsbench.tuning.scale import Scale, measure_scale
from gsbench.tuning.space import Space
from gsbench.tuning.trials import TrialRunner
from gsbench.tuning.tuner import ROUNDS, Trial, Tuner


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
        task: The problem and budget.
    """

    def __init__(self, plan: Plan, entries: Sequence[Entry], task: Task) -> None:
        self.criterion, self.allowance = Criterion.of(plan, task), Allowance.of(plan, task)
        self.methods = methods_of(plan, entries, task.shape.batch_norm)
        self.trial_runs = self.allowance.runs(plan, len(self.methods))
        self._plan = plan
        others = {*task.metrics, self.criterion.metric} - {"objective"}
        self.task = replace(task, metrics=("objective", *sorted(others)))

    def _tuners(self, session: Session) -> list[list[Tuner]]:
        """By method and study. Each study measures the problem's scale for itself."""
        device = "cpu" if session.options.scheduler else session.devices(self.task)[0]

        @cache
        def scale_at(seed: int, batch_size: BatchSize) -> Scale:
            try:
                with self.task.plugins().running():
                    return measure_scale(self.task, seed, batch_size, device)
            except InputError:
                raise
            except Exception as error:
                raise ExecutionError(f"the problem's scale could not be measured:\n{user_traceback(error)}") from None

        by_method: list[list[Tuner]] = [[] for _ in self.methods]
        for study in self.allowance.draw(self._plan):
            for method, tuners in zip(self.methods, by_method, strict=True):
                scale = scale_at(study.tuning_seeds[0], method.example.params["batch_size"])
                with self.task.plugins(method.example).running(charging="optimizer"):
                    space = Space(method, scale)
                    # A range that the optimizer refuses should be refused before any work.
                    method.setting(space.values([item.low for item in space.dimensions]))
                    method.setting(space.values([item.high for item in space.dimensions]))
                tuners.append(Tuner(space, study, self.allowance.trials, self._plan.recipe.search.method))
        return by_method

    def _proposed(self, tuner: Tuner, round_: int) -> list[Trial]:
        with self.task.plugins(tuner.space.method.example).running(charging="optimizer"):
            return tuner.propose(round_)

    def _fresh_runs(self, tuner: Tuner) -> Request:
        allowance, study = self.allowance, tuner.study
        # Winners are compared only with those whose effort reads the same.
        effort = (
            f"{allowance.studies} × {allowance.trials} trials on {allowance.seeds} seeds, for {self.criterion.title}"
        )
        return Request(
            self.task,
            [tuner.best.setting],
            study.fresh_seeds,
            self._plan.target,
            protocol="tuned",
            tuning=f"{effort}, replica {study.replica}" if study.replica else effort,
            study=study.index,
            held=tuner.space.method.identity,
            criterion=self.criterion.name,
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

    def run(self, session: Session) -> Found:
        by_method, cheap = self._tuners(session), is_cheap(self._plan, self.task)
        tuners = [tuner for own in by_method for tuner in own]
        runner = TrialRunner(self.task, self.criterion, tuners, session, cheap)
        with session.workers.kept():
            for round_ in range(ROUNDS):
                runner.score(
                    {tuner: self._proposed(tuner, round_) for tuner in tuners}, f"tuning {round_ + 1}/{ROUNDS}"
                )
            if cheap and self.allowance.studies > 1:
                chosen = runner.play_off(by_method)
            else:
                chosen = [min(own, key=lambda tuner: tuner.best.standing) for own in by_method]
            runner.finish_scans(chosen)
        where = self.task.problem.component.name, self._plan.name
        records = [
            findings(own, tuner, self.criterion, *where, axes)
            for own, tuner, axes in zip(by_method, chosen, self.axes(), strict=True)
        ]
        return Found([tuner.best.setting for tuner in chosen], records, list(map(self._fresh_runs, tuners)))
