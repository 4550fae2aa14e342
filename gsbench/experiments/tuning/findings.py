"""What a method's studies found, as records."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gsbench.experiments.tuning.criterion import Criterion
from gsbench.experiments.tuning.tuner import Trial, Tuner
from gsbench.results.findings import StudyRecord, TrialRecord, Tuning

# With no target, a method has worked if it gained this share of its starting value.
_LEAST_GAIN = 0.01


def stable_rates(tuner: Tuner, criterion: Criterion) -> tuple[float, float] | None:
    """The unbroken range around the best rate in which no seed diverged and little was lost."""
    best = tuner.best
    gain = best.start - best.score.final

    def works(trial: Trial) -> bool:
        if trial.stopped_early or trial.score.diverged:
            return False
        if criterion.target:
            return trial.score.misses <= min(best.score.misses, len(tuner.study.tuning_seeds) // 2)
        return gain > _LEAST_GAIN * abs(best.start) and trial.start - trial.score.final >= 0.9 * gain

    if not works(best):
        return None
    line = tuner.rate_line
    first = last = line.index(best)
    while first > 0 and works(line[first - 1]):
        first -= 1
    while last + 1 < len(line) and works(line[last + 1]):
        last += 1
    return line[first].setting.rate, line[last].setting.rate


def edges(tuner: Tuner) -> list[str]:
    """The open or listed dimensions in which nothing was tried beyond the best."""
    points = np.array([trial.point for trial in tuner.trials])
    best = tuner.best.point
    found = []
    for index, item in enumerate(tuner.space.dimensions):
        ends = [item.value(points[:, index].min()), item.value(points[:, index].max())]
        if (item.extends or (index == 0 and ends[0] != ends[1])) and item.value(best[index]) in ends:
            found.append(item.name)
    return found


def _study_record(tuner: Tuner, criterion: Criterion) -> StudyRecord:
    line = set(tuner.rate_line)
    best = tuner.best
    study = tuner.study
    trials = [
        TrialRecord(
            lr=trial.setting.rate,
            clip=trial.values.get("grad_clip.clip", trial.setting.params.get("clip")),
            score=criterion.shown_score(trial.score, len(study.tuning_seeds)),
            misses=trial.score.misses,
            diverged=trial.score.diverged,
            stopped_early=trial.stopped_early,
            rate_scan=trial in line,
            settings=trial.values,
            final=None if trial.stopped_early else criterion.shown(trial.score.final),
        )
        for trial in tuner.trials
    ]
    score = criterion.shown_score(best.score, len(study.tuning_seeds))
    return StudyRecord(best.setting.record, score, best.score.misses, study.tuning_seeds, study.fresh_seeds, trials)


def findings(
    tuners: Sequence[Tuner], chosen: Tuner, criterion: Criterion, problem: str, recipe: str, axes: dict[str, Any]
) -> Tuning:
    """The record of one method's `tuners`, one for each study, of which `chosen` is the recommended one."""
    studies = [_study_record(tuner, criterion) for tuner in tuners]
    method = chosen.space.method
    recommended = studies[chosen.study.index]
    return Tuning(
        label=method.entry.label,
        problem=problem,
        recipe=recipe,
        criterion=criterion.title,
        final_metric=criterion.metric,
        scored_metric=criterion.scored_metric,
        searched=method.searched,
        best=recommended.best,
        score=recommended.score,
        misses=recommended.misses,
        stable_lr=stable_rates(chosen, criterion),
        on_edge=edges(chosen),
        trials=recommended.trials,
        tuning_seeds=recommended.tuning_seeds,
        failed_trials=sum(trial.failed for tuner in tuners for trial in tuner.trials),
        found=chosen.best.values,
        held=method.held,
        axes=axes,
        studies=studies,
    )
