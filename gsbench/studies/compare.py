"""`gsbench compare`: runs the named methods under equal tuning and at the recipe's own settings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gsbench.analysis.wording import listed
from gsbench.core.errors import InputError
from gsbench.engine.session import Request, Session
from gsbench.planning.grid import Entry, is_range
from gsbench.planning.plan import Plan
from gsbench.planning.specs import Task
from gsbench.results.collection import Results
from gsbench.results.manifest import Manifest
from gsbench.studies.export import write_recipe
from gsbench.studies.refinement import refined_experiment
from gsbench.tuning.allowance import is_cheap
from gsbench.tuning.method import RATES
from gsbench.tuning.search import Search


def contenders(plan: Plan, names: Sequence[str]) -> list[Entry]:
    labels = dict.fromkeys(label for name in names for label in plan.labels(name))
    return [entry for label in labels for entry in plan.entries if entry.label == label]


def _title(plans: Sequence[Plan], names: Sequence[str]) -> str:
    by_plan = [contenders(plan, names) for plan in plans]
    labels = dict.fromkeys(entry.label for entries in by_plan for entry in entries)
    if len(labels) < 2 and all(len(own) < 2 and sum(entry.count() for entry in own) < 2 for own in by_plan):
        raise InputError(f"{' and '.join(names)} are one method; name two different ones.")
    return "-vs-".join(labels)


def _has_settings(entry: Entry, tuned: bool) -> bool:
    """Whether someone chose its settings. A default rate counts only for a listed method, under --no-tune."""
    fields = entry.rule.model_fields
    if isinstance(entry.block.get("lr"), dict) and not is_range(entry.block["lr"]):  # A theorem gives them.
        return True
    has_default_rate = bool(fields["lr"].default) or not entry.is_native
    has_rate = bool(entry.block.keys() & set(RATES)) or (has_default_rate and entry.listed and not tuned)
    return has_rate and all(name in entry.block for name in fields if fields[name].is_required())


def _in_unit(plan: Plan, task: Task, unit: str) -> Task:
    """The recipe's budget, converted to the unit compared at the rate of one batch a step."""
    if unit == task.unit:
        return task
    if "seconds" in (unit, task.unit):
        raise InputError(
            f"the budget is in {task.unit}, which cannot be converted to {unit}. "
            f"Add --cost {task.unit}, or --set budget.{unit}=N."
        )
    batch = plan.usual_batch_size()
    samples_in = {
        "samples": 1,
        "gradients": 1,
        "epochs": task.shape.size,
        "steps": task.shape.size if batch == "full" else batch,
    }
    amount = task.budget * samples_in[task.unit] / samples_in[unit]
    return replace(task, unit=unit, budget=amount if unit == "epochs" else math.ceil(amount))


@dataclass(frozen=True)
class Contest:
    """One recipe's share of a comparison, checked and ready to run."""

    plan: Plan
    task: Task
    as_given: Request | None
    """The methods whose settings the recipe gives, at those settings."""
    search: Search | None
    notes: list[str]


def _contest(plan: Plan, entries: Sequence[Entry], task: Task, tuned: bool) -> Contest:
    chosen = [entry for entry in entries if _has_settings(entry, tuned)]
    unset = [entry for entry in entries if entry not in chosen]
    if unset and not tuned:
        plan.settings(unset)  # Where a setting is missing, this names it.
        raise InputError(
            f"{plan.name} gives no rate for {unset[0].label}, and a verdict at its class's default would not be fair. "
            f"Leave out --no-tune, or add `lr`: --set optimizers.{unset[0].label}.lr=VALUE."
        )
    search, notes = Search(plan, entries, task) if tuned else None, []
    if unset:
        notes.append(f"{plan.name} has no settings for {listed([entry.label for entry in unset])}, so see equal tuning")
    settings = plan.settings(chosen, task.shape.batch_norm)
    if unset and len(settings) < 2:
        return Contest(plan, task, None, search, notes)
    criterion = search.criterion.name if search else plan.recipe.search.criterion or ""
    as_given = Request(search.task if search else task, settings, plan.recipe.seeds, plan.target, criterion=criterion)
    return Contest(plan, task, as_given, search, notes)


def prepare(
    plan: Plan, plans: Sequence[Plan], names: Sequence[str], session: Session, unit: str, tuned: bool
) -> Contest:
    """Checks one of a comparison's `plans`, and runs nothing. The other arguments are those of `compare`."""
    entries = contenders(plan, names)
    if not tuned:  # A method that has settings for other problems only is missing from this one.
        elsewhere = {
            entry.label for other in plans for entry in contenders(other, names) if _has_settings(entry, tuned)
        }
        entries = [entry for entry in entries if _has_settings(entry, tuned) or entry.label not in elsewhere]
    if not entries:
        raise InputError(f"{plan.name} has none of {', '.join(names)}. Add them to it, or leave it out.")
    return _contest(plan, entries, _in_unit(plan, session.task(plan, tuned), unit), tuned)


def compare(
    plans: Sequence[Plan], names: Sequence[str], session: Session, unit: str, tuned: bool
) -> tuple[Results, list[Path]]:
    """Runs a comparison.

    Args:
        plans: One for each contest.
        names: The methods.
        session: Where runs are made and stored.
        unit: The unit of cost and budget.
        tuned: Whether to tune the methods too.

    Returns:
        The runs, and if tuned, a recipe with the recommended settings for each contest.
    """
    manifest = Manifest(_title(plans, names), "compare", {plan.name: dict(plan.document) for plan in plans})
    contests = [prepare(plan, plans, names, session, unit, tuned) for plan in plans]
    requests, recommended = [], []
    for contest in contests:
        manifest.notes += contest.notes
        if contest.as_given:
            requests.append(contest.as_given)
        if contest.search:
            found = contest.search.run(session)
            manifest.findings.tuning += found.findings
            requests += found.requests
            recommended.append((contest, found.recommended))
    cheap = [contest.task for contest in contests if is_cheap(contest.plan, contest.task)]
    results = refined_experiment(session, manifest, requests, cheap)
    return results, [
        write_recipe(
            session.store,
            results.experiments[0],
            item.plan,
            item.task,
            settings,
            f"The winners of a comparison on {item.plan.name}.",
        )
        for item, settings in recommended
    ]
