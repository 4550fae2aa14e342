"""Runs and scores trials with as little work as will find the best. All studies and methods advance together."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from gsbench.analysis.groups import AREA
from gsbench.core.dotted import assign, lookup
from gsbench.engine.session import Request, Session
from gsbench.planning.specs import OptimizerSpec, Task
from gsbench.results.record import Run, cost_column
from gsbench.tuning.criterion import Criterion
from gsbench.tuning.tuner import Trial, Tuner

Batch = dict[Tuner, list[Trial]]

# Evaluations are most of a trial's cost. A final value needs only enough of them to notice divergence.
_EVALUATIONS_FOR_A_CURVE = 100
_EVALUATIONS_FOR_A_FINAL_VALUE = 4
_FEWEST_BEFORE_ARRIVAL = 4
_MOST_EVALUATIONS = 20_000
_MOST_RACES = 4
_SCREENING_SHARE = 0.25


def _shortened(setting: OptimizerSpec) -> OptimizerSpec:
    """For a screening run. Schedules follow the budget by themselves, but for a warm-up that is given in steps."""
    if not (steps := lookup(setting.params, "schedule.warmup_steps")):
        return setting
    return replace(setting, params=assign(setting.params, "schedule.warmup_steps", math.ceil(steps * _SCREENING_SHARE)))


class TrialRunner:
    def __init__(self, task: Task, criterion: Criterion, session: Session, cheap: bool) -> None:
        self._criterion, self._session, self._cheap = criterion, session, cheap
        needs_a_curve = criterion.target is not None or criterion.name == AREA
        most = _EVALUATIONS_FOR_A_CURVE if needs_a_curve else _EVALUATIONS_FOR_A_FINAL_VALUE if cheap else 1
        metrics = tuple(dict.fromkeys(("objective", criterion.metric)))
        first = replace(task, metrics=metrics, evaluations=min(task.evaluations, most))
        self._tasks: dict[Tuner, Task] = defaultdict(lambda: first)
        self._screened: Batch = defaultdict(list)

    def _record(self, trial: Trial, runs: Sequence[Run], task: Task) -> None:
        spent = min((run.curve[cost_column(task.unit)][-1] for run in runs if run.status == "ok"), default=math.inf)
        trial.stopped_early = bool(spent < task.budget * (1 - 1e-9))
        trial.score = self._criterion.score(runs, float(spent) if trial.stopped_early else None)
        skips_steps = any(run.curve["step"][1] > 1 for run in runs if run.status == "ok" and len(run.curve["step"]) > 1)
        trial.coarse = skips_steps and 0 < trial.score.value < _FEWEST_BEFORE_ARRIVAL * task.budget / task.evaluations
        trial.start = self._criterion.start(runs)
        trial.failed |= any(run.status == "failed" for run in runs)

    def _run(self, batch: Batch, title: str, racing: bool) -> None:
        batch = {tuner: trials for tuner, trials in batch.items() if trials}
        requests = [
            Request(
                self._tasks[tuner],
                [trial.setting for trial in trials],
                tuner.study.tuning_seeds,
            )
            for tuner, trials in batch.items()
        ]
        for (tuner, trials), rows in zip(batch.items(), self._session.runs(requests, title), strict=True):
            for trial, runs in zip(trials, rows, strict=True):
                self._record(trial, runs, self._tasks[tuner])

    def _race_to_a_winner(self, batch: Batch, title: str) -> None:
        """A trial that was stopped for a leader which then diverged runs again, so the best is that of whole runs."""
        for race in range(_MOST_RACES + 1):
            self._run(batch, title, racing=race < _MOST_RACES)
            open_: Batch = {}
            for tuner in batch:
                best = tuner.best
                hopeful = (t for t in tuner.trials if best.stopped_early or t.score[:3] <= best.score[:3])
                open_[tuner] = [trial for trial in hopeful if trial.stopped_early]
            if not (batch := {tuner: trials for tuner, trials in open_.items() if trials}):
                return

    def _screen(self, batch: Batch, title: str) -> Batch:
        """Each trial runs as if the budget were shorter, schedule and all. The best third so far go on."""
        requests = []
        for tuner, trials in batch.items():
            task = self._tasks[tuner]
            evaluations = math.ceil(task.evaluations * _SCREENING_SHARE)
            short = replace(task, budget=task.budget * _SCREENING_SHARE, evaluations=evaluations)
            requests.append(Request(short, [_shortened(t.setting) for t in trials], tuner.study.tuning_seeds))
        results = self._session.runs(requests, f"{title}, screening")
        for (tuner, trials), request, rows in zip(batch.items(), requests, results, strict=True):
            for trial, runs in zip(trials, rows, strict=True):
                self._record(trial, runs, request.task)
            self._screened[tuner] += map(replace, trials)
            standings = sorted(trial.standing for trial in self._screened[tuner])
            for trial in trials:
                trial.stopped_early = trial.standing > standings[(len(standings) - 1) // 3]
        return {tuner: [trial for trial in trials if not trial.stopped_early] for tuner, trials in batch.items()}

    def _look_closer(self, tuners: Sequence[Tuner], title: str) -> None:
        """Where the best arrives within the first few evaluations, every trial runs again with more of them."""
        while coarse := [t for t in tuners if t.best.coarse and self._tasks[t].evaluations < _MOST_EVALUATIONS]:
            for tuner in coarse:
                self._tasks[tuner] = replace(self._tasks[tuner], evaluations=8 * self._tasks[tuner].evaluations)
                for trial in tuner.trials:
                    trial.stopped_early = True  # Its old score sets no bar.
            self._race_to_a_winner({tuner: tuner.trials for tuner in coarse}, title)

    def score(self, batch: Batch, title: str) -> None:
        """Scores new trials, and adds them to their tuners."""
        for tuner, trials in batch.items():
            tuner.trials += trials
        if self._criterion.target:
            self._race_to_a_winner(batch, title)
            if self._cheap:
                self._look_closer(list(batch), title)
        elif self._cheap or any(trial.scan for trials in batch.values() for trial in trials):
            # A short run likes a higher rate than a long one does. The scan, always at full length, corrects that.
            self.run_whole(batch, title)
        else:
            self.run_whole(self._screen(batch, title), title)

    def run_whole(self, batch: Batch, title: str) -> None:
        self._run(batch, title, racing=False)

    def play_off(self, methods: Sequence[Sequence[Tuner]]) -> list[Tuner]:
        """For each method, the study whose winner does best on the tuning seeds of all its studies."""
        requests = [
            Request(
                max((self._tasks[tuner] for tuner in tuners), key=lambda task: task.evaluations),
                [tuner.best.setting for tuner in tuners],
                [seed for tuner in tuners for seed in tuner.study.tuning_seeds],
            )
            for tuners in methods
        ]
        scores = [list(map(self._criterion.score, rows)) for rows in self._session.runs(requests, "recommending")]
        return [tuners[own.index(min(own))] for tuners, own in zip(methods, scores, strict=True)]
