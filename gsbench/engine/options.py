"""How the work is done, as opposed to what it is. No option changes a result."""

import os
from dataclasses import dataclass, field
from pathlib import Path


def _is_offline() -> bool:
    return os.environ.get("GSBENCH_OFFLINE", "").lower() in ("1", "true", "yes", "on")


@dataclass
class Options:
    """The command line's options and the Python functions' keywords. `gsbench.run` describes each."""

    out: Path = Path("results")
    device: str = "auto"
    jobs: int | None = None
    scheduler: str | None = None
    data_dir: Path | None = None
    offline: bool = field(default_factory=_is_offline)
    force: bool = False
    dry_run: bool = False
    checkpoint_every: float = 60.0
    whole_curves: bool = True

    def __post_init__(self) -> None:
        data_dir = self.data_dir or os.environ.get("GSBENCH_DATA_DIR")
        self.data_dir = Path(data_dir) if data_dir else None
        self.out = Path(self.out)
