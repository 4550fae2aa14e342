"""`--dry-run`: checks everything and says what would run, downloading and writing nothing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from gsbench.analysis.wording import printable, settings_text
from gsbench.api.commands import Command, CompareCommand, RunCommand, SweepCommand
from gsbench.core.errors import MissingDataError
from gsbench.engine.session import Session
from gsbench.planning.plan import Plan
from gsbench.results.record import encode
from gsbench.studies.run import request_for

if TYPE_CHECKING:
    from gsbench.tuning.search import Search


def _search(plan: Plan, session: Session, command: Command) -> "Search | None":
    from gsbench.studies.compare import prepare
    from gsbench.tuning.search import Search

    if isinstance(command, CompareCommand):
        return prepare(plan, command.plans, command.names, session, command.cost, command.tune).search
    task = session.task(plan, tuned=isinstance(command, SweepCommand))
    return Search(plan, plan.entries, task) if isinstance(command, SweepCommand) else None


def _tuning_facts(search: "Search") -> dict[str, Any]:
    allowance = search.allowance
    return {
        "studies": allowance.studies,
        "trials per optimizer": allowance.trials,
        "tuning seeds": allowance.seeds,
        "trial runs": search.trial_runs,
        "tuned for": search.criterion.title,
        "methods": [
            {"label": item.entry.label, "searched": item.searched, "held": item.held} for item in search.methods
        ],
    }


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
            facts["already stored"] = len(session.stored([request := request_for(plan, session)], ()))
            facts["device"] = session.devices(request.task)[0]
        elif search := _search(plan, session, command):
            facts |= _tuning_facts(search) | {"device": session.devices(search.task)[0]}
    except MissingDataError:
        facts["data"] = "to be downloaded"
    return facts | {"device": facts.get("device", session.options.device)}


def describe(commands: Sequence[Command], session: Session, as_json: bool) -> None:
    described = [_describe(plan, session, command) for command in commands for plan in command.plans]
    if as_json:
        click.echo(encode([], plans=described), nl=False)
        return
    for facts in described:
        methods = facts.pop("methods", ())
        click.echo(f"{facts.pop('recipe')}: " + ", ".join(f"{name} {value}" for name, value in facts.items()))
        for item in methods:
            line = f"  {item['label']}: searches {', '.join(item['searched'])}; holds {settings_text(item['held'])}"
            click.echo(printable(line))
