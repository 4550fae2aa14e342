"""`gsbench run`"""

from typing import Any

import click

from gsbench.cli.options import Shared, shared_options


@click.command()
@click.argument("recipes", nargs=-1, required=True, metavar="RECIPE...")
@shared_options
def run(recipes: tuple[str, ...], **options: Any) -> None:
    """Run every setting of a recipe on every seed.

    RECIPE is a YAML file, a folder of them, or a shipped name such as `phase`.
    """
    from gsbench.api.commands import RunCommand, assignments
    from gsbench.cli.execute import execute
    from gsbench.recipe.catalog import find_recipes

    shared = Shared(**options)
    changes = assignments(shared.assignments, seeds=shared.seeds)
    execute([RunCommand([path], changes) for reference in recipes for path in find_recipes(reference)], shared)
