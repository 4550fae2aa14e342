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
    from gsbench.cli import dry_run, output
    from gsbench.planning.plan import load_plan
    from gsbench.studies import sweep as study

    shared = Shared(**options)
    with output.working(shared):
        session = shared.session()
        plan = load_plan(recipe, shared.overrides + [f"search.trials={trials}"] * (trials is not None))
    if shared.dry_run:
        dry_run.describe([plan], session, "tune", shared.as_json)
        return
    with output.working(shared):
        results, winners = study.sweep(plan, session)
    failed = output.show(results, shared, session, recipe=str(winners))
    output.say(f"The winners, ready to run: {winners}")
    if failed:
        raise click.exceptions.Exit(1)
