"""`gsbench sweep`"""

from typing import Any

import click

from gsbench.cli.options import Shared, shared_options, trials_option


@click.command()
@click.argument("recipe")
@trials_option
@shared_options
def sweep(recipe: str, trials: int | None, **options: Any) -> None:
    """Tune each optimizer equally, and rerun the winners on fresh seeds."""
    from gsbench.api.commands import SweepCommand, assignments
    from gsbench.cli.execute import execute

    shared = Shared(**options)
    changes = assignments(shared.assignments, seeds=shared.seeds, search_trials=trials)
    execute([SweepCommand([recipe], changes)], shared)
