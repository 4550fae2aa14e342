"""`gsbench report`"""

from pathlib import Path

import click

from gsbench.cli.options import ALL_FORMATS, json_option, out_option, parse_target, target_option
from gsbench.core.errors import InputError, suggest
from gsbench.core.names import UNITS


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[DIR|FILE]...")
@click.option(
    "--format",
    "formats",
    multiple=True,
    type=click.Choice(["terminal", *ALL_FORMATS]),
    help="Write only these; `terminal` writes no file. Default: all.",
)
@click.option("--cost", type=click.Choice(UNITS), help="The unit of cost in tables and figures. Default: the budget's.")
@click.option("--metric", "metrics", multiple=True, metavar="NAME", help="Draw only these curves. Default: all.")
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
    from gsbench.analysis.groups import sections_of
    from gsbench.cli import output
    from gsbench.reporting.document import compose
    from gsbench.reporting.terminal import MOST_ROWS, print_parts
    from gsbench.results.collection import load, load_latest
    from gsbench.results.record import cost_column

    goal = parse_target(target)
    written = set(formats or (() if as_json else ALL_FORMATS)) - {"terminal"}
    columns = None if written or as_json else [goal["metric"]] if goal else []
    results = load(*paths, columns=columns) if paths else load_latest(out, columns)
    sections = sections_of(results.runs, cost, goal)
    for section in (section for section in sections if section.columns):
        if cost and cost_column(cost) not in section.columns:
            raise InputError(f"{section.title}: these runs did not record {cost}. Run them with `timed: true`.")
        if goal and section.target is None:
            raise InputError(
                f"--target: {section.title} has no '{goal['metric']}'. {suggest(goal['metric'], section.metrics)}"
            )
    parts = compose(sections, results.experiments, most_rows=MOST_ROWS)
    if as_json:
        output.print_json(results, parts)
    else:
        print_parts(parts)
    if written and parts:
        output.write_files(out, results, sections, written, metrics, folder)
