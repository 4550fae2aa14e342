"""What tuning found, as a manifest and `--json` hold it. A score that is not finite is None."""

from dataclasses import dataclass, field
from typing import Any

from gsbench.results.shapes import NamedSettings


@dataclass
class TrialRecord:
    """One setting, run on a study's tuning seeds."""

    lr: float
    clip: float | None
    score: float | None
    """The criterion's value. For a trial that racing stopped, it is the least that its mean cost could have been."""
    misses: int
    diverged: int
    stopped_early: bool
    """Whether racing or screening ended it before the budget did."""
    rate_scan: bool
    """Whether it lies on the line of trials that differ in their rate alone."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The value of each searched setting. A nested one has a dotted name, such as `betas.0`."""
    final: float | None = None
    """The median final value of the criterion's metric, if it ran to the end."""


@dataclass
class StudyRecord:
    """One independent tuning of one method."""

    best: NamedSettings
    score: float | None
    misses: int
    tuning_seeds: list[int]
    seeds: list[int]
    """The fresh seeds on which `best` was run for the verdict."""
    trials: list[TrialRecord]


@dataclass
class Tuning:
    """All the tuning of one method on one problem. From `best` to `tuning_seeds`, it is of the recommended study."""

    label: str
    problem: str
    recipe: str
    criterion: str
    """In words, such as "gradients to target"."""
    searched: list[str]
    best: NamedSettings
    score: float | None
    misses: int
    stable_lr: tuple[float, float] | None
    on_edge: list[str]
    trials: list[TrialRecord]
    tuning_seeds: list[int]
    failed_trials: int = 0
    """Over all studies."""
    found: dict[str, Any] = field(default_factory=dict)
    """The recommended value of each searched setting."""
    held: dict[str, Any] = field(default_factory=dict)
    """The settings that were not searched."""
    axes: dict[str, Any] = field(default_factory=dict)
    """The held settings that tell it from others of its label, such as a grid's batch size."""
    studies: list[StudyRecord] = field(default_factory=list)
    final_metric: str = ""
    """The metric whose final values the trials hold."""

    def __post_init__(self) -> None:
        if not self.studies:  # Version 0.1 tuned once.
            self.studies = [StudyRecord(self.best, self.score, self.misses, self.tuning_seeds, [], self.trials)]
