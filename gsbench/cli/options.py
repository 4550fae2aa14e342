"""The options that the commands which run something share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gsbench.core.errors import InputError

if TYPE_CHECKING:
    from gsbench.engine.session import Session

Command = Callable[..., None]

ALL_FORMATS = ("markdown", "latex", "csv", "png", "pdf", "svg", "html")

out_option = click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="results",
    metavar="DIR",
    show_default=True,
    help="The results folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
trials_option = click.option(
    "--trials", type=int, metavar="N", help="Tuning trials per optimizer. Default: 96, or 16 on networks."
)
target_option = click.option("--target", metavar="[METRIC=]VALUE", help="Use this target, as in 20 or grad_norm=1e-2.")

_SHARED = [
    out_option,
    click.option(
        "--set",
        "assignments",
        multiple=True,
        metavar="KEY.PATH=VALUE",
        help="Change the recipe, as in optimizers.sgd.lr=1e-4.",
    ),
    click.option("--seeds", metavar="N", help="Run this many seeds, or a list such as [3,7]."),
    click.option("--device", default="auto", metavar="auto|cpu|cuda[:N]", help="Default: a GPU if there is one."),
    click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="Workers at most. Default: what is fastest."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option(
        "--data-dir",
        type=click.Path(path_type=Path),
        envvar="GSBENCH_DATA_DIR",
        show_envvar=True,
        metavar="DIR",
        help="Look for data here first.",
    ),
    click.option("--offline", is_flag=True, envvar="GSBENCH_OFFLINE", show_envvar=True, help="Never download."),
    click.option("--force", is_flag=True, help="Compute stored runs again."),
    click.option(
        "--checkpoint-every",
        type=click.FloatRange(min=0),
        default=60.0,
        metavar="SECONDS",
        show_default=True,
        help="How often a long run saves its state.",
    ),
    click.option("--report", is_flag=True, help="Also write tables, figures and the page."),
    click.option("--dry-run", is_flag=True, help="Check the recipe and say what would run."),
    json_option,
]


def shared_options(command: Command) -> Command:
    for option in reversed(_SHARED):
        command = option(command)
    return command


def parse_target(text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    from gsbench.core.settings import parse_number

    metric, _, value = text.rpartition("=")
    try:
        return {"metric": metric.strip() or "objective", "value": float(parse_number(value))}
    except ValueError as error:
        raise InputError(f"--target: {error}.") from None


@dataclass(frozen=True)
class Shared:
    out: Path
    assignments: tuple[str, ...]
    seeds: str | None
    device: str
    jobs: int | None
    scheduler: str | None
    data_dir: Path | None
    offline: bool
    force: bool
    checkpoint_every: float
    report: bool
    dry_run: bool
    as_json: bool

    @property
    def overrides(self) -> list[str]:
        return [*self.assignments, *([] if self.seeds is None else [f"seeds={self.seeds}"])]

    def session(self) -> "Session":
        from gsbench.cli.progress import ProgressBar
        from gsbench.engine.machine import keep_freed_memory
        from gsbench.engine.options import Options
        from gsbench.engine.session import Session

        keep_freed_memory()
        same = {name: value for name, value in vars(self).items() if name in Options.__dataclass_fields__}
        return Session(Options(**same, whole_curves=self.as_json or self.report), ProgressBar())
