"""Runs and scores trials with as little work as will find the best. All studies and methods advance together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from gsbench.analysis.groups import AREA
from gsbench.core.dotted import assign, lookup
from gsbench.engine.session import Request, Session
from gsbench.planning.specs import OptimizerSpec, Task
from gsbench.results.record import Run, cost_column
from gsbench.tuning.criterion import Criterion
from gsbench.tuning.racing import Race
from gsbench.tuning.score import Score
from gsbench.tuning.tuner import Trial, Tuner, best_of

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


@dataclass(eq=False)
class _Heat:
    """Trials that compete on the same task and seeds."""

    task: Task
    seeds: Sequence[int]
    trials: list[Trial]
    screenings: list[tuple[Score, float]] = field(default_factory=list)

    @property
    def to_beat(self) -> float:
        return min((trial.score.value for trial in self.trials if not trial.stopped_early), default=math.inf)


_Batch = dict[_Heat, list[Trial]]


class TrialRunner:
    """Scores the trials of several tuners.

    Args:
        task: The problem and budget.
        criterion: What trials are scored by.
        tuners: One for each method and study.
        session: Where runs are made and stored.
        cheap: Whether runs cost so little that none need be screened.
    """

    def __init__(
        self, task: Task, criterion: Criterion, tuners: Sequence[Tuner], session: Session, cheap: bool
    ) -> None:
        self._criterion, self._session, self._cheap = criterion, session, cheap
        needs_a_curve = criterion.target is not None or criterion.name == AREA
        most = _EVALUATIONS_FOR_A_CURVE if needs_a_curve else _EVALUATIONS_FOR_A_FINAL_VALUE if cheap else 1
        metrics = tuple(dict.fromkeys(("objective", criterion.metric)))
        self._task = replace(task, metrics=metrics, evaluations=min(task.evaluations, most))
        self._heats = {tuner: _Heat(self._task, tuner.study.tuning_seeds, tuner.trials) for tuner in tuners}

    def _record(self, trial: Trial, runs: Sequence[Run], task: Task) -> None:
        sound = [run.curve for run in runs if run.status == "ok"]
        spent = min((float(curve[cost_column(task.unit)][-1]) for curve in sound), default=math.inf)
        trial.stopped_early = spent < task.budget * (1 - 1e-9)
        trial.score = self._criterion.score(runs, task.budget, spent if trial.stopped_early else math.inf)
        skips_steps = any(curve["step"][-1] >= len(curve["step"]) for curve in sound)
        trial.coarse = skips_steps and trial.score.value < _FEWEST_BEFORE_ARRIVAL * task.budget / task.evaluations
        trial.start = self._criterion.start(runs)
        trial.failed |= any(run.status == "failed" for run in runs)

    def _request(self, heat: _Heat, trials: Sequence[Trial], racing: bool) -> Request:
        settings, target = [trial.setting for trial in trials], self._criterion.target
        if not racing or target is None:
            return Request(heat.task, settings, heat.seeds)
        race = Race(target, heat.task.unit, heat.task.budget, heat.to_beat, [setting.key for setting in settings])
        return Request(heat.task, settings, heat.seeds, referee=race)

    def _run(self, batch: _Batch, title: str, racing: bool) -> None:
        batch = {heat: trials for heat, trials in batch.items() if trials}
        requests = [self._request(heat, trials, racing) for heat, trials in batch.items()]
        for (heat, trials), rows in zip(batch.items(), self._session.runs(requests, title), strict=True):
            for trial, runs in zip(trials, rows, strict=True):
                self._record(trial, runs, heat.task)

    def _race_to_a_winner(self, batch: _Batch, title: str) -> None:
        """A trial that was stopped for a leader which then diverged runs again, so the best is that of whole runs."""
        for race in range(_MOST_RACES + 1):
            self._run(batch, title, racing=race < _MOST_RACES)
            bars = {heat: heat.to_beat for heat in batch}
            batch = {
                heat: [t for t in heat.trials if t.stopped_early and t.score.value <= bar] for heat, bar in bars.items()
            }

    def _look_closer(self, heats: Sequence[_Heat], title: str) -> None:
        """Where the best arrives within the first few evaluations, every trial runs again with more of them."""
        while heats := [h for h in heats if best_of(h.trials).coarse and h.task.evaluations < _MOST_EVALUATIONS]:
            for heat in heats:
                heat.task = replace(heat.task, evaluations=4 * heat.task.evaluations)
                for trial in heat.trials:
                    trial.stopped_early = True  # Its old score sets no bar.
            self._race_to_a_winner({heat: heat.trials for heat in heats}, title)

    def _screen(self, batch: _Batch, title: str) -> _Batch:
        """Each trial runs as if the budget were shorter, schedule and all. The best third so far go on."""
        evaluations = math.ceil(self._task.evaluations * _SCREENING_SHARE)
        short = replace(self._task, budget=self._task.budget * _SCREENING_SHARE, evaluations=evaluations)
        requests = [
            Request(short, [_shortened(t.setting) for t in trials], heat.seeds) for heat, trials in batch.items()
        ]
        for (heat, trials), rows in zip(batch.items(), self._session.runs(requests, title), strict=True):
            for trial, runs in zip(trials, rows, strict=True):
                self._record(trial, runs, short)
            heat.screenings += [trial.standing[1:] for trial in trials]
            for trial in trials:
                trial.stopped_early = trial.standing[1:] > sorted(heat.screenings)[(len(heat.screenings) - 1) // 3]
        return {heat: [trial for trial in trials if not trial.stopped_early] for heat, trials in batch.items()}

    def score(self, proposed: Mapping[Tuner, list[Trial]], title: str) -> None:
        """Scores new trials, and adds them to their tuners."""
        batch = {self._heats[tuner]: trials for tuner, trials in proposed.items()}
        for heat, trials in batch.items():
            heat.trials.extend(trials)
        if self._criterion.target:
            self._race_to_a_winner(batch, title)
            if self._cheap:
                self._look_closer(list(batch), title)
        elif self._cheap or any(trial.scan for trials in batch.values() for trial in trials):
            # A short run likes a higher rate than a long one does. The scan, always at full length, corrects that.
            self._run(batch, title, racing=False)
        else:
            self._run(self._screen(batch, f"{title}, screening"), title, racing=False)

    def finish_scans(self, tuners: Sequence[Tuner]) -> None:
        """Runs to the end what racing stopped on the rate line, to see which rates work."""
        batch = {self._heats[tuner]: [trial for trial in tuner.rate_line if trial.stopped_early] for tuner in tuners}
        self._run(batch, "stable rates", racing=False)

    def play_off(self, methods: Sequence[Sequence[Tuner]]) -> list[Tuner]:
        """For each method, the study whose winner does best on the tuning seeds of all its studies."""
        heats = [
            _Heat(
                min((self._heats[tuner].task for tuner in tuners), key=lambda task: task.evaluations),
                [seed for tuner in tuners for seed in tuner.study.tuning_seeds],
                [replace(tuner.best, stopped_early=True) for tuner in tuners],
            )
            for tuners in methods
        ]
        self._race_to_a_winner({heat: heat.trials for heat in heats}, "recommending")
        return [tuners[heat.trials.index(best_of(heat.trials))] for tuners, heat in zip(methods, heats, strict=True)]
