"""`gsbench compare`"""

from pathlib import Path
from typing import Any

import click

from gsbench.cli.options import Shared, shared_options, target_option, trials_option
from gsbench.core.names import UNITS


def _compare_stored(
    names: tuple[str, ...], folders: tuple[Path, ...], cost: str, target: str | None, shared: Shared
) -> None:
    from gsbench.api.reports import compare_stored
    from gsbench.cli import output

    results = compare_stored(names, folders, cost, target)
    output.print_results(results, shared.as_json, paired=True)
    if shared.report:
        output.write_files(results, out=shared.out)


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="A B [C...]")
@click.option(
    "--recipe", "recipes", multiple=True, metavar="RECIPE", help="Repeat for several problems. Default: phase."
)
@click.option("--suite", metavar="NAME|FILE", help="A list of recipes, for one score over them all, such as `quick`.")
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
    suite: str | None,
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
    shared = Shared(**options)
    if len(names) < 2:
        raise click.UsageError("Name at least two optimizers, as in `gsbench compare ian_sgd clip_sgd`.")
    if folders and (recipes or suite or shared.assignments or shared.seeds or trials):
        raise click.UsageError(
            "--results runs nothing, so --recipe, --suite, --set, --seeds and --trials do not apply."
        )
    if folders:
        _compare_stored(names, folders, cost, target, shared)
        return
    from gsbench.api.commands import CompareCommand, assignments, problems_to_compare
    from gsbench.cli.execute import execute

    changes = assignments(shared.assignments, target, seeds=shared.seeds, search_trials=trials)
    execute([CompareCommand(problems_to_compare(recipes, suite), changes, names, cost, not no_tune)], shared)
