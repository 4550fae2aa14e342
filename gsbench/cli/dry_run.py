"""`--dry-run`: checks everything and says what would run, downloading and writing nothing."""

from collections.abc import Sequence
from typing import Any

import click

from gsbench.api.commands import Command, CompareCommand, RunCommand, SweepCommand
from gsbench.core.errors import MissingDataError
from gsbench.engine.session import Session
from gsbench.planning.plan import Plan
from gsbench.results.record import encode
from gsbench.studies.run import request_for


def _describe(plan: Plan, session: Session, command: Command) -> dict[str, Any]:
    budget = plan.recipe.budget
    facts: dict[str, Any] = {
        "recipe": plan.name,
        "seeds": len(plan.recipe.seeds),
        "budget": f"{budget.amount:,} {budget.unit}",
    }
    if isinstance(command, RunCommand):
        facts |= {"settings": (count := len(plan.settings())), "runs": count * len(plan.recipe.seeds)}
    try:
        if isinstance(command, RunCommand):
            facts["already stored"] = len(session.stored(request_for(plan, session), ()))
        elif isinstance(command, SweepCommand) or (isinstance(command, CompareCommand) and command.tune):
            from gsbench.studies.sweep import check_search, effort

            check_search(plan, task := session.task(plan))
            trials, seeds = effort(plan, task)
            facts |= {"trials per optimizer": trials, "tuning seeds": len(seeds)}
        else:
            session.task(plan)
    except MissingDataError:
        facts["data"] = "to be downloaded"
    return facts | {"device": session.devices[0]}


def describe(commands: Sequence[Command], session: Session, as_json: bool) -> None:
    described = [_describe(plan, session, command) for command in commands for plan in command.plans]
    if as_json:
        click.echo(encode([], plans=described), nl=False)
        return
    for facts in described:
        click.echo(f"{facts.pop('recipe')}: " + ", ".join(f"{name} {value}" for name, value in facts.items()))
