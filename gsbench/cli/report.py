"""`gsbench report`"""

from pathlib import Path

import click

from gsbench.cli.options import json_option, out_option, target_option
from gsbench.core.names import FORMATS, UNITS


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[DIR|FILE]...")
@click.option(
    "--format",
    "formats",
    multiple=True,
    type=click.Choice(["terminal", *FORMATS]),
    help="Write only these; `terminal` writes no file. Default: all.",
)
@click.option("--cost", type=click.Choice(UNITS), help="The unit of cost in tables and figures. Default: the budget's.")
@click.option("--metric", "metrics", multiple=True, metavar="NAME", help="Show only these in tables and figures.")
@target_option
@click.option(
    "--to",
    "folder",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write the files here. Default: under OUT/reports.",
)
@out_option
@json_option
def report(
    paths: tuple[Path, ...],
    formats: tuple[str, ...],
    cost: str | None,
    metrics: tuple[str, ...],
    target: str | None,
    folder: Path | None,
    out: Path,
    as_json: bool,
) -> None:
    """Make tables, figures and a page from result files.

    With no argument it shows the latest experiment; a folder stands for every experiment in it.
    """
    from gsbench.api.reports import by_metrics, opened, parse_target, viewed
    from gsbench.cli import output

    written = [name for name in formats or (() if as_json else FORMATS) if name != "terminal"]
    goal = parse_target(target)
    # Tables alone need few of the curves.
    columns = None if written or as_json or metrics else [goal.metric] if goal else []
    results = by_metrics(viewed(opened(paths, out, columns), cost, target), metrics)
    output.print_results(results, as_json)
    if written:
        output.write_files(results, to=folder, formats=written, metrics=metrics, out=out)
