"""How the work goes, and a bar that shows it on stderr."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress
from rich.console import Console

from gsbench.engine.runner import Job

_SECONDS_BEFORE_ESTIMATING = 3.0
_SECONDS_WORTH_ANNOUNCING = 60.0


class Progress:
    """Hears how the work goes. This one stays silent."""

    @contextmanager
    def stage(self, title: str, runs: int) -> Iterator[None]:
        yield

    def working(self, job: Job, share: float, expected_seconds: float) -> None:
        pass

    def finished(self, job: Job) -> None:
        pass

    def moved(self, share: float) -> None:
        """For a stage that has no jobs."""


class ProgressBar(Progress):
    @contextmanager
    def stage(self, title: str, runs: int) -> Iterator[None]:
        self._console = Console(stderr=True, markup=False, highlight=False)
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=self._console,
            transient=True,
            # No drawing thread: workers are forked while the bar is up.
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
            speed_estimate_period=3600,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task(title[:40], total=runs)
        self._title = title
        self._runs = runs
        self._done = 0
        self._announced = False
        self._began = time.monotonic()
        self._first_share: float | None = None
        with self._bar:
            yield

    def _show(self, done: float, expected_seconds: float) -> None:
        self._bar.update(self._task, completed=done, refresh=True)
        settled = time.monotonic() - self._began > _SECONDS_BEFORE_ESTIMATING
        if settled and not self._announced and expected_seconds > _SECONDS_WORTH_ANNOUNCING:
            self._announced = True
            length = timedelta(seconds=round(float(f"{expected_seconds:.2g}")))
            self._console.print(f"{self._title}: expected to take about {length} (h:mm:ss).", soft_wrap=True)

    def working(self, job: Job, share: float, expected_seconds: float) -> None:
        self._show(self._done + share * job.chunk.runs, expected_seconds * self._runs / job.chunk.runs)

    def finished(self, job: Job) -> None:
        self._done += job.chunk.runs
        self.moved(self._done / self._runs)

    def moved(self, share: float) -> None:
        if self._first_share is None:  # Its time went partly on imports, so it tells nothing of the rest.
            self._first_share = share
            self._began = time.monotonic()
        gained = share - self._first_share
        self._show(share * self._runs, (time.monotonic() - self._began) / gained if gained > 0 else 0)
