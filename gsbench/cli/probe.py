"""`gsbench probe`"""

from typing import Any

import click

from gsbench.cli.options import Shared, shared_options


@click.command()
@click.argument("recipe")
@click.option(
    "--optimizer", metavar="LABEL", help="Follow this one. Default: the recipe's best, or on a network its first."
)
@click.option(
    "--batch-size",
    type=click.IntRange(1, 10**6),
    metavar="N",
    help="Measure the noise at this size. Default: the optimizer's.",
)
@click.option(
    "--points", type=click.IntRange(1, 1000), metavar="N", help="Points per seed. Default: 48, or 12 on a network."
)
@shared_options
def probe(recipe: str, optimizer: str | None, batch_size: int | None, points: int | None, **options: Any) -> None:
    """Measure a problem's smoothness and noise, and suggest settings."""
    from gsbench.cli import dry_run, output
    from gsbench.planning.plan import load_plan
    from gsbench.studies import probe as study

    shared = Shared(**options)
    with output.working(shared):
        session = shared.session()
        plan = load_plan(recipe, shared.overrides, also=[optimizer] if optimizer else [])
    if shared.dry_run:
        dry_run.describe([plan], session, "probe", shared.as_json)
        return
    with output.working(shared):
        results, suggested = study.probe(plan, session, optimizer, batch_size, points)
    failed = output.show(results, shared, session, recipe=suggested and str(suggested))
    if not shared.report:
        output.write_files(shared.out, results, [], ["png"])
    if suggested:
        output.say(f"The suggested settings, ready to run: {suggested}")
    if failed:
        raise click.exceptions.Exit(1)
