"""Runs and scores trials with as little work as will find the best. All studies and methods advance together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from gsbench.core.settings import assign, lookup
from gsbench.engine.request import Request
from gsbench.engine.session import Session
from gsbench.experiments.tuning.criterion import Criterion, Score
from gsbench.experiments.tuning.racing import Race
from gsbench.experiments.tuning.tuner import Trial, Tuner, best_of
from gsbench.recipe.specs import OptimizerSpec, RunSetup
from gsbench.results.record import Run, cost_column
from gsbench.results.stats.groups import AREA

# Evaluations are most of a trial's cost. A final value needs only enough of them to notice divergence.
_EVALUATIONS_FOR_A_CURVE = 100
_EVALUATIONS_FOR_A_FINAL_VALUE = 4
_FEWEST_BEFORE_ARRIVAL = 4
_MOST_EVALUATIONS = 20_000
_MOST_RACES = 4
_SCREENING_SHARE = 0.25


def _shortened(setting: OptimizerSpec) -> OptimizerSpec:
    """For a screening run. Schedules follow the budget by themselves, but for a warm-up that is given in steps."""
    steps = lookup(setting.params, "schedule.warmup_steps")
    if not steps:
        return setting
    return replace(setting, params=assign(setting.params, "schedule.warmup_steps", math.ceil(steps * _SCREENING_SHARE)))


@dataclass(eq=False)
class _TrialGroup:
    """Trials that compete on the same setup and seeds."""

    setup: RunSetup
    seeds: Sequence[int]
    trials: list[Trial]
    screenings: list[tuple[Score, float]] = field(default_factory=list)

    @property
    def to_beat(self) -> float:
        return min((trial.score.value for trial in self.trials if not trial.stopped_early), default=math.inf)


_TrialsByGroup = dict[_TrialGroup, list[Trial]]


def trial_setup(setup: RunSetup, criterion: Criterion, cheap: bool) -> RunSetup:
    """A trial records no more than its score needs."""
    if criterion.target is not None or criterion.name == AREA:
        most = _EVALUATIONS_FOR_A_CURVE
    else:
        most = _EVALUATIONS_FOR_A_FINAL_VALUE if cheap else 1
    metrics = tuple(dict.fromkeys(("objective", criterion.metric)))
    return replace(setup, metrics=metrics, evaluations=min(setup.evaluations, most), diagnostics=False)


class TrialRunner:
    """Scores the trials of several tuners.

    Args:
        setup: The problem and budget.
        criterion: What trials are scored by.
        tuners: One for each method and study.
        session: Where runs are made and stored.
        cheap: Whether runs cost so little that none need be screened.
    """

    def __init__(
        self, setup: RunSetup, criterion: Criterion, tuners: Sequence[Tuner], session: Session, cheap: bool
    ) -> None:
        self._criterion, self._session, self._cheap = criterion, session, cheap
        self._setup = trial_setup(setup, criterion, cheap)
        self._groups = {tuner: _TrialGroup(self._setup, tuner.study.tuning_seeds, tuner.trials) for tuner in tuners}

    def _record(self, trial: Trial, runs: Sequence[Run], setup: RunSetup) -> None:
        sound = [run.curve for run in runs if run.status == "ok"]
        spent = min((float(curve[cost_column(setup.unit)][-1]) for curve in sound), default=math.inf)
        trial.stopped_early = spent < setup.budget * (1 - 1e-9)
        trial.score = self._criterion.score(runs, setup.budget, spent if trial.stopped_early else math.inf)
        skips_steps = any(curve["step"][-1] >= len(curve["step"]) for curve in sound)
        trial.coarse = skips_steps and trial.score.value < _FEWEST_BEFORE_ARRIVAL * setup.budget / setup.evaluations
        trial.start = self._criterion.start(runs)
        trial.failed |= any(run.status == "failed" for run in runs)

    def _request(self, group: _TrialGroup, trials: Sequence[Trial], racing: bool) -> Request:
        settings = [trial.setting for trial in trials]
        target = self._criterion.target
        if not racing or target is None:
            return Request(group.setup, settings, group.seeds)
        race = Race(target, group.setup.unit, group.setup.budget, group.to_beat, [setting.key for setting in settings])
        return Request(group.setup, settings, group.seeds, pruner=race)

    def _run(self, batch: _TrialsByGroup, title: str, racing: bool) -> None:
        batch = {group: trials for group, trials in batch.items() if trials}
        requests = [self._request(group, trials, racing) for group, trials in batch.items()]
        for (group, trials), rows in zip(batch.items(), self._session.runs(requests, title), strict=True):
            for trial, runs in zip(trials, rows, strict=True):
                self._record(trial, runs, group.setup)

    def _race_to_a_winner(self, batch: _TrialsByGroup, title: str) -> None:
        """A trial that was stopped for a leader which then diverged runs again, so the best is that of whole runs."""
        for race in range(_MOST_RACES + 1):
            self._run(batch, title, racing=race < _MOST_RACES)
            bars = {group: group.to_beat for group in batch}
            batch = {
                group: [t for t in group.trials if t.stopped_early and t.score.value <= bar]
                for group, bar in bars.items()
            }

    def _look_closer(self, groups: Sequence[_TrialGroup], title: str) -> None:
        """Where the best arrives within the first few evaluations, every trial runs again with more of them."""
        while groups := [h for h in groups if best_of(h.trials).coarse and h.setup.evaluations < _MOST_EVALUATIONS]:
            for group in groups:
                group.setup = replace(group.setup, evaluations=4 * group.setup.evaluations)
                for trial in group.trials:
                    trial.stopped_early = True  # Its old score sets no bar.
            self._race_to_a_winner({group: group.trials for group in groups}, title)

    def _screen(self, batch: _TrialsByGroup, title: str) -> _TrialsByGroup:
        """Each trial runs as if the budget were shorter, schedule and all. The best third so far go on."""
        evaluations = math.ceil(self._setup.evaluations * _SCREENING_SHARE)
        short = replace(self._setup, budget=self._setup.budget * _SCREENING_SHARE, evaluations=evaluations)
        requests = [
            Request(short, [_shortened(t.setting) for t in trials], group.seeds) for group, trials in batch.items()
        ]
        for (group, trials), rows in zip(batch.items(), self._session.runs(requests, title), strict=True):
            for trial, runs in zip(trials, rows, strict=True):
                self._record(trial, runs, short)
            group.screenings += [trial.standing[1:] for trial in trials]
            for trial in trials:
                trial.stopped_early = trial.standing[1:] > sorted(group.screenings)[(len(group.screenings) - 1) // 3]
        return {group: [trial for trial in trials if not trial.stopped_early] for group, trials in batch.items()}

    def score(self, proposed: Mapping[Tuner, list[Trial]], title: str) -> None:
        """Scores new trials, and adds them to their tuners."""
        batch = {self._groups[tuner]: trials for tuner, trials in proposed.items()}
        for group, trials in batch.items():
            group.trials.extend(trials)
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
        batch = {self._groups[tuner]: [trial for trial in tuner.rate_line if trial.stopped_early] for tuner in tuners}
        self._run(batch, "stable rates", racing=False)

    def play_off(self, methods: Sequence[Sequence[Tuner]]) -> list[Tuner]:
        """For each method, the study whose winner does best on the tuning seeds of all its studies."""
        groups = [
            _TrialGroup(
                min((self._groups[tuner].setup for tuner in tuners), key=lambda setup: setup.evaluations),
                [seed for tuner in tuners for seed in tuner.study.tuning_seeds],
                [replace(tuner.best, stopped_early=True) for tuner in tuners],
            )
            for tuners in methods
        ]
        self._race_to_a_winner({group: group.trials for group in groups}, "recommending")
        return [
            tuners[group.trials.index(best_of(group.trials))] for tuners, group in zip(methods, groups, strict=True)
        ]
