"""`gsbench.run`, `sweep`, `compare` and `probe`. Each does what the command of its name does."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from gsbench.api.commands import (
    Command,
    CompareCommand,
    ProbeCommand,
    RunCommand,
    SweepCommand,
    assignments,
    problems_to_compare,
)
from gsbench.api.progress import ProgressBar
from gsbench.api.reports import Paths, compare_stored, listed, require_choice
from gsbench.api.results import Results
from gsbench.core.errors import InputError
from gsbench.core.names import UNITS
from gsbench.engine.options import Options
from gsbench.engine.session import Session
from gsbench.planning.plan import RecipeSource
from gsbench.planning.problems import begin_command
from gsbench.recipe.document import import_path

Seeds = int | Sequence[int] | None


class How(TypedDict, total=False):
    """The options that say how the work is done, and change no result. `run` describes them."""

    out: str | Path
    data_dir: str | Path | None
    device: str
    jobs: int | None
    scheduler: str | None
    offline: bool
    force: bool
    dry_run: bool
    checkpoint_every: float


def _perform(command: Command, how: How) -> Results:
    options: dict[str, Any] = dict(how)
    data_dir = how.get("data_dir") or os.environ.get("GSBENCH_DATA_DIR")
    options |= {"out": Path(how.get("out", "results")), "data_dir": Path(data_dir) if data_dir else None}
    options.setdefault("offline", os.environ.get("GSBENCH_OFFLINE", "").lower() in ("1", "true", "yes", "on"))
    begin_command()
    command.check()
    if how.get("dry_run"):
        from gsbench.api.forecast import forecast

        session = Session(Options(**options))
        return Results(forecasts=[forecast(plan, session, command) for plan in command.plans])
    return command.perform(Session(Options(**options), ProgressBar()))


def _changes(overrides: str | Sequence[str], seeds: Seeds, **more: Any) -> list[str]:
    numbers = [int(seed) for seed in seeds] if isinstance(seeds, Iterable) else seeds
    return assignments(listed(overrides), seeds=numbers, **more)


def run(recipe: RecipeSource, *, overrides: Sequence[str] = (), seeds: Seeds = None, **how: Unpack[How]) -> Results:
    """Run every setting of a recipe on every seed. Runs that are already stored are reused.

    Args:
        recipe: A path, the name of a shipped recipe, or a mapping with the keys of a recipe.
        overrides: Changes to the recipe as `--set` takes them, such as `["optimizers.sgd.lr=1e-4"]`.
        seeds: A count or a list, in place of the recipe's.
        out: The results folder; `results` by default.
        data_dir: Where to look for data first. The default is `GSBENCH_DATA_DIR`.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        jobs: The most worker processes to use.
        scheduler: The address of a Dask cluster to run on.
        offline: Never download. The default is `GSBENCH_OFFLINE`.
        force: Compute stored runs again.
        dry_run: Run and store nothing. `.forecasts` then says what would run, and for how long.
        checkpoint_every: The seconds between the checkpoints of a long run.

    Example:
        >>> gsbench.run("phase", seeds=5).summary()
    """
    return _perform(RunCommand([recipe], _changes(overrides, seeds)), how)


def sweep(
    recipe: RecipeSource,
    *,
    trials: int | None = None,
    overrides: Sequence[str] = (),
    seeds: Seeds = None,
    **how: Unpack[How],
) -> Results:
    """Tune each optimizer of a recipe equally, and run the winners on fresh seeds.

    Args:
        recipe: A path, the name of a shipped recipe, or a mapping.
        trials: Tuning trials per optimizer.
        overrides: As for `run`.
        seeds: As for `run`.
        **how: `out`, `device`, `jobs` and the other options of `run`.

    Returns:
        The winners' runs. `.trials()` has every trial, and `.recipe` is a file that holds the winners.
    """
    return _perform(SweepCommand([recipe], _changes(overrides, seeds, search_trials=trials)), how)


def compare(
    *methods: str | type | Sequence[str | type],
    recipe: RecipeSource | Sequence[RecipeSource] | None = None,
    suite: str | Path | None = None,
    results: Paths | None = None,
    tune: bool = True,
    cost: str = "gradients",
    target: str | float | None = None,
    trials: int | None = None,
    overrides: Sequence[str] = (),
    seeds: Seeds = None,
    **how: Unpack[How],
) -> Results:
    """Say whether one method is better than another, by how much, and how surely.

    Args:
        *methods: Two or more. Each is an optimizer's name, a label in the recipe, a path such as
            `./my_opt.py:MyOpt`, or a class that was imported from a module.
        recipe: One recipe, or a list with one for each problem. The default is `phase`.
        suite: The name of a shipped suite, or a YAML file with a list of recipes. `.scores()` has the overall scores.
        results: Compare the runs stored in these folders, and run nothing.
        tune: Tune each method equally. If false, compare at the recipe's own settings only.
        cost: The unit of cost and budget: samples, gradients, steps, epochs or seconds.
        target: In place of the recipe's, as in `20` or `"grad_norm=1e-2"`.
        trials: Tuning trials per optimizer.
        overrides: As for `run`.
        seeds: As for `run`.
        **how: `out`, `device`, `jobs` and the other options of `run`.

    Example:
        >>> gsbench.compare("ian_sgd", "clip_sgd", recipe="dro").verdicts()
    """
    names = [import_path(item) if isinstance(item, type) else item for group in methods for item in listed(group)]
    require_choice("cost", cost, UNITS)
    if len(names) < 2:
        raise InputError('name at least two optimizers, as in gsbench.compare("ian_sgd", "clip_sgd").')
    if results is not None:
        if recipe or suite or _changes(overrides, seeds, search_trials=trials):
            raise InputError("`results` runs nothing, so recipe, suite, overrides, seeds and trials do not apply.")
        return compare_stored(names, results, cost, target)
    changes = _changes(overrides, seeds, search_trials=trials, target=target)
    return _perform(CompareCommand(problems_to_compare(listed(recipe), suite), changes, names, cost, tune), how)


def probe(
    recipe: RecipeSource,
    *,
    optimizer: str | None = None,
    batch_size: int | None = None,
    points: int | None = None,
    trajectories: int | None = None,
    overrides: Sequence[str] = (),
    seeds: Seeds = None,
    **how: Unpack[How],
) -> Results:
    """Measure a problem's smoothness and noise along a trajectory, and suggest settings.

    Args:
        recipe: A path, the name of a shipped recipe, or a mapping.
        optimizer: The label to follow. The default is the recipe's best, or on a large model its first.
        batch_size: Measure the noise at this size. The default is the optimizer's.
        points: How many points to measure per seed.
        trajectories: How many seeds to follow. More of them narrow the intervals.
        overrides: As for `run`.
        seeds: As for `run`.
        **how: `out`, `device`, `jobs` and the other options of `run`.

    Returns:
        The fits. `.probe_points()` has the measurements, and `.recipe` is a file with the suggested settings.
    """
    for name, value in (("batch_size", batch_size), ("points", points), ("trajectories", trajectories)):
        if value is not None and value < 1:
            raise InputError(f"{name} must be at least 1, not {value}.")
    return _perform(
        ProbeCommand([recipe], _changes(overrides, seeds), optimizer, batch_size, points, trajectories), how
    )
