"""How a study is run, as opposed to what it runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gsbench.engine.runner import Job


@dataclass(frozen=True)
class Options:
    out: Path = Path("results")
    device: str = "auto"
    jobs: int | None = None
    scheduler: str | None = None
    data_dir: Path | None = None
    offline: bool = False
    force: bool = False
    dry_run: bool = False
    checkpoint_every: float = 60.0
    whole_curves: bool = True
    """Otherwise only what a summary needs is kept in memory."""


class Progress:
    """Hears how the work goes. This one stays silent."""

    @contextmanager
    def stage(self, title: str, runs: int) -> Iterator[None]:
        yield

    def working(self, job: "Job", share: float, expected_seconds: float) -> None:
        pass

    def finished(self, job: "Job") -> None:
        pass

    def moved(self, share: float) -> None:
        """For a stage that has no jobs."""
