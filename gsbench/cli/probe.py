"""`gsbench probe`"""

from typing import Any

import click

from gsbench.cli.options import Shared, shared_options


@click.command()
@click.argument("recipe")
@click.option(
    "--optimizer", metavar="LABEL", help="Follow this one. Default: the recipe's best, or on a large model its first."
)
@click.option(
    "--batch-size",
    type=click.IntRange(1, 10**6),
    metavar="N",
    help="Measure the noise at this size. Default: the optimizer's.",
)
@click.option(
    "--points",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="Points per seed. Default: 48, or 8 to 12 on a large model.",
)
@click.option(
    "--trajectories",
    type=click.IntRange(1, 100),
    metavar="N",
    help="Follow this many seeds; more narrow the intervals. Default: up to 4 of the recipe's, or 3 on a large model.",
)
@shared_options
def probe(
    recipe: str,
    optimizer: str | None,
    batch_size: int | None,
    points: int | None,
    trajectories: int | None,
    **options: Any,
) -> None:
    """Measure a problem's smoothness and noise, and suggest settings."""
    from gsbench.api.commands import ProbeCommand, assignments
    from gsbench.cli.execute import execute

    shared = Shared(**options)
    changes = assignments(shared.assignments, seeds=shared.seeds)
    execute([ProbeCommand([recipe], changes, optimizer, batch_size, points, trajectories)], shared)
