"""`gsbench compare`"""

from pathlib import Path
from typing import Any

import click

from gsbench.cli.options import Shared, parse_target, shared_options, target_option, trials_option
from gsbench.core.names import UNITS


def _compare_stored(
    names: tuple[str, ...], folders: tuple[Path, ...], cost: str, target: dict[str, Any] | None, shared: Shared
) -> None:
    from gsbench.cli import output
    from gsbench.reporting.document import compose
    from gsbench.reporting.terminal import MOST_ROWS, print_parts
    from gsbench.results.collection import Results, load
    from gsbench.studies.stored import pairable

    sections = pairable(load(*folders), names, cost, target)
    results = Results([run for section in sections for group in section.groups for run in group.runs])
    parts = compose(sections, [], paired=True, most_rows=MOST_ROWS)
    if shared.as_json:
        output.print_json(results, parts)
    else:
        print_parts(parts, headlines_last=True)
    if shared.report:
        output.write_files(shared.out, results, sections)


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="A B [C...]")
@click.option(
    "--recipe", "recipes", multiple=True, metavar="RECIPE", help="Repeat for several problems. Default: phase."
)
@click.option(
    "--results",
    "folders",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Compare stored runs, and run nothing.",
)
@click.option("--no-tune", is_flag=True, help="Compare at the recipe's own settings only.")
@click.option(
    "--cost", type=click.Choice(UNITS), default="gradients", show_default=True, help="The unit of cost and budget."
)
@target_option
@trials_option
@shared_options
def compare(
    names: tuple[str, ...],
    recipes: tuple[str, ...],
    folders: tuple[Path, ...],
    no_tune: bool,
    cost: str,
    target: str | None,
    trials: int | None,
    **options: Any,
) -> None:
    """Say whether A is better than B, by how much, and how surely.

    A name is an optimizer, a label in the recipe, or a path such as ./my_opt.py:MyOpt.
    """
    shared, goal = Shared(**options), parse_target(target)
    if len(names) < 2:
        raise click.UsageError("Name at least two optimizers, as in `gsbench compare ian_sgd clip_sgd`.")
    if folders and (recipes or shared.overrides or trials):
        raise click.UsageError("--results runs nothing, so --recipe, --set, --seeds and --trials do not apply.")
    if folders:
        _compare_stored(names, folders, cost, goal, shared)
        return
    from gsbench.cli import dry_run, output
    from gsbench.planning.plan import load_plan
    from gsbench.studies import compare as study

    overrides = shared.overrides + [f"search.trials={trials}"] * (trials is not None)
    overrides += [f"target={{metric: {goal['metric']}, value: {goal['value']}}}"] if goal else []
    with output.working(shared):
        session = shared.session()
        plans = [load_plan(recipe, overrides, also=names) for recipe in dict.fromkeys(recipes or ["phase"])]
    if shared.dry_run:
        dry_run.describe(plans, session, "compare" if no_tune else "tune", shared.as_json)
        return
    with output.working(shared):
        results = study.compare(plans, names, session, cost, tuned=not no_tune)
    if output.show(results, shared, session, paired=True):
        raise click.exceptions.Exit(1)
