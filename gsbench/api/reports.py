"""What is done with stored results: reports, and comparisons that run nothing. None of it imports torch."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from gsbench.analysis.groups import sections_of
from gsbench.api.results import Results, load
from gsbench.core.errors import InputError, suggest
from gsbench.core.names import FORMATS, UNITS
from gsbench.core.settings import parse_number
from gsbench.reporting.figure_options import FigureOptions, Limits
from gsbench.results.collection import View, load_latest
from gsbench.results.record import COSTS, cost_column
from gsbench.results.target import Target
from gsbench.studies.stored import pairable

Paths = str | Path | Sequence[str | Path]


def listed(value: Any) -> list[Any]:
    """One value stands for a list of it, and None for an empty one."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | set) else [value]


def require_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{name}: '{value}' is unknown. {suggest(value, choices)}")


def options(**values: Any) -> list[str]:
    """Keyword arguments as the command line takes them."""
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items() if value is not None]


def parse_target(target: str | float | None) -> Target | None:
    """Read `20` or `grad_norm=1e-2`."""
    if target is None:
        return None
    metric, _, value = str(target).rpartition("=")
    try:
        return Target(metric.strip() or "objective", float(parse_number(value)))
    except ValueError as error:
        raise InputError(f"--target: {error}.") from None


def compare_stored(names: Sequence[str], paths: Paths, cost: str, target: str | float | None) -> Results:
    stored = load(*listed(paths))
    sections = pairable(stored, names, cost, parse_target(target))
    runs = [run for section in sections for group in section.groups for run in group.runs]
    ids = {run.id for run in runs}
    sources = [item for item in stored.experiments if any(ids.intersection(member.ids) for member in item.members)]
    results = Results(runs, view=View(["compare", *options(cost=cost, target=target), "--", *names], sources))
    results.sections = sections
    return results


def opened(paths: Paths | None, out: Path, columns: Collection[str] | None = None) -> Results:
    """What the paths hold, or without any the latest experiment in `out`."""
    if paths:
        return load(*listed(paths), columns=columns)
    latest = load_latest(out, columns)
    return Results(latest.runs, latest.experiments)


def _view_with(results: Results, changes: list[str]) -> View:
    earlier = results.view or View(["report", "--format=terminal"], results.experiments)
    command, *rest = earlier.arguments
    end = rest.index("--") if "--" in rest else len(rest)
    new = [change for change in changes if change not in rest[:end]]
    return View([command, *rest[:end], *new, *rest[end:]], earlier.experiments)


def viewed(results: Results, cost: str | None, target: str | float | None) -> Results:
    """The same runs, measured in another unit or against another target."""
    if cost is None and target is None:
        return results
    goal = parse_target(target)
    view = replace(results, view=_view_with(results, options(cost=cost, target=target)))
    view.sections = sections_of(results.runs, cost, goal)
    for section in (section for section in view.sections if section.columns):
        if cost and cost_column(cost) not in section.columns:
            raise InputError(f"{section.title}: these runs did not record {cost}. Run them with `timed: true`.")
        if goal and section.target is None:
            raise InputError(
                f"--target: {section.title} has no '{goal.metric}'. {suggest(goal.metric, section.metrics)}"
            )
    return view


def by_metrics(results: Results, metrics: Sequence[str]) -> Results:
    """The same runs, with these metrics in the tables. The first is the one whose final values are compared."""
    if not metrics:
        return results
    known = ["reached", *dict.fromkeys(name for run in results.runs for name in run.curve if name not in COSTS)]
    for metric in (metric for metric in metrics if metric not in known):
        raise InputError(f"--metric {metric}: these runs have no such curve. {suggest(metric, known)}")
    view = replace(results, view=_view_with(results, [f"--metric={metric}" for metric in metrics]))
    view.sections = [replace(section, chosen=metrics) for section in results.sections]
    return view


def report(
    results: Results | Paths | None = None,
    *,
    to: str | Path | None = None,
    formats: str | Sequence[str] = FORMATS,
    with_data: bool = False,
    metrics: str | Sequence[str] = (),
    cost: str | None = None,
    target: str | float | None = None,
    out: str | Path = "results",
    width: str | float | None = None,
    height: str | float | None = None,
    titles: bool = True,
    xlim: Limits = (None, None),
    ylim: Limits = (None, None),
    yscale: str | None = None,
    style: str | Path | Sequence[str | Path] = (),
) -> Path:
    """Write tables, figures and a page, as `gsbench report` does.

    Args:
        results: What another function returned, or results folders and files. The default is the latest
            experiment in `out`.
        to: The folder to write. The default is one under `out`/reports.
        formats: Any of markdown, latex, csv, png, pdf, svg, html and reproduce. An earlier report's files are removed.
        with_data: Give `reproduce.sh` a copy of the data that the recipe declares.
        metrics: Show only these metrics.
        cost: The unit of cost: samples, gradients, steps, epochs or seconds. The default is the budget's.
        target: Another target, as in `20` or `"grad_norm=1e-2"`.
        out: The results folder.
        width: Of the figures: `column`, `page`, inches, or a length such as `8cm`. By default one chart is as wide
            as a column, and several panels as wide as the page.
        height: Of a row of panels, without the legend.
        titles: Whether figures carry their titles.
        xlim: The range of the cost axis. An end that is None is left as it is.
        ylim: The range of the y axis, for `metrics` or else for the main curve.
        yscale: `log` or `linear`, for the same axes.
        style: Names or files of matplotlib styles, which apply on top of the current settings.

    Returns:
        The folder that holds the report.
    """
    from gsbench.reporting.files import report_files, report_folder
    from gsbench.reporting.folder import write_folder
    from gsbench.reporting.reproduction import reproduction_files

    for name in listed(formats):
        require_choice("formats", name, FORMATS)
    if cost is not None:
        require_choice("cost", cost, UNITS)
    looks = FigureOptions(width, height, titles, xlim, ylim, yscale, list(map(str, listed(style))))
    shown = viewed(results if isinstance(results, Results) else opened(results, Path(out)), cost, target)
    shown = by_metrics(shown, listed(metrics))
    folder = Path(to) if to else report_folder(Path(out), shown)
    files = report_files(shown, shown.parts(), listed(formats), listed(metrics), looks)
    reproduction = reproduction_files(shown, with_data) if "reproduce" in listed(formats) or with_data else ()
    write_folder(folder, chain(files, reproduction))
    return folder
