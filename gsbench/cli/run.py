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
    from gsbench.cli import dry_run, output
    from gsbench.planning.plan import load_plan
    from gsbench.recipe.catalog import find_recipes
    from gsbench.results.collection import Results
    from gsbench.studies.expectations import judge
    from gsbench.studies.run import check_runnable, run_plan

    shared = Shared(**options)
    paths = [path for reference in recipes for path in find_recipes(reference)]
    with output.working(shared):
        session = shared.session()
        plans = [load_plan(path, shared.overrides) for path in paths]
        for plan in plans:
            check_runnable(plan)
    if shared.dry_run:
        dry_run.describe(plans, session, "run", shared.as_json)
        return
    # Several recipes still print one JSON document.
    merge = shared.as_json and len(plans) > 1
    everything, failed = Results(), False
    for plan in plans:
        session.computed = 0
        with output.working(shared):
            results = run_plan(plan, session)
        everything.runs += results.runs if merge else []
        failed |= output.show(results, shared, session, quiet=merge)
        for holds, sentence in judge(plan, results):
            output.say(f"{'Met' if holds else 'MISSED'}: {sentence}")
            failed |= not holds
    if merge:
        output.print_json(everything)
    if failed:
        raise click.exceptions.Exit(1)
