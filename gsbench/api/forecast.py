"""What a command would run, and how long that would take. It downloads and writes nothing."""

import math
from typing import Any

from gsbench.api.commands import Command, CompareCommand, RunCommand, SweepCommand
from gsbench.core.errors import MissingDataError
from gsbench.engine.chunks import Chunk
from gsbench.engine.estimate import expected_seconds
from gsbench.engine.session import Request, Session
from gsbench.planning.plan import Plan
from gsbench.planning.specs import Task
from gsbench.studies.compare import prepare
from gsbench.studies.run import request_for
from gsbench.tuning.search import Search
from gsbench.tuning.tuner import ROUNDS

# Only the time of a trial's steps matters here, and at such a rate none fails.
_HARMLESS_RATE = 1e-9


def _work(plan: Plan, session: Session, command: Command) -> tuple[Task, Request | None, Search | None]:
    """The runs whose settings are known, and the tuning. Of a probe, only the trajectory that it follows."""
    if isinstance(command, CompareCommand):
        contest = prepare(plan, command.plans, command.names, session, command.cost, command.tune)
        return contest.task, contest.as_given, contest.search
    if isinstance(command, SweepCommand):
        task = session.task(plan, tuned=True)
        return task, None, Search(plan, plan.entries, task)
    if isinstance(command, RunCommand):
        request = request_for(plan, session)
        return request.task, request, None
    task = session.task(plan)
    return task, Request(task, plan.settings(batch_norm=task.shape.batch_norm)[-1:], plan.recipe.seeds[:1]), None


def _tuning_chunks(plan: Plan, search: Search) -> list[Chunk]:
    """Chunks of the shapes that tuning would run."""
    study, *others = search.allowance.draw(plan)
    per_round, chunks = math.ceil(search.allowance.trials / ROUNDS), []
    for method in search.methods:
        trials = [method.at_rate(_HARMLESS_RATE * (1 + index)) for index in range(per_round)]
        chunks += ROUNDS * Request(search.task, trials, study.tuning_seeds).chunks()
        chunks += Request(search.task, trials[:1], study.fresh_seeds).chunks()
    return chunks * (1 + len(others))


def _tuning_facts(search: Search) -> dict[str, Any]:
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


def forecast(plan: Plan, session: Session, command: Command) -> dict[str, Any]:
    """The facts that `--dry-run` prints for one recipe, by their names there."""
    budget = plan.recipe.budget
    facts: dict[str, Any] = {
        "recipe": plan.name,
        "seeds": len(plan.recipe.seeds),
        "budget": f"{budget.amount:,} {budget.unit}",
    }
    if isinstance(command, RunCommand):
        facts |= {"settings": (count := len(plan.settings())), "runs": count * len(plan.recipe.seeds)}
    try:
        task, request, search = _work(plan, session, command)
    except MissingDataError:
        return facts | {"data": "to be downloaded", "device": session.options.device}
    stored = session.stored([request], ()) if request else {}
    chunks = [part for chunk in request.chunks() for part in chunk.without(stored)] if request else []
    if isinstance(command, RunCommand):
        facts["already stored"] = len(stored)
    if search:
        facts |= _tuning_facts(search)
        chunks += _tuning_chunks(plan, search)
    devices = session.devices(task)
    facts["device"] = devices[0]
    if session.options.scheduler is None:
        facts["seconds"] = expected_seconds(chunks, devices, session.options.jobs)
    return facts
