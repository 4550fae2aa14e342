"""`gsbench compare`: runs the named methods under equal tuning and at the recipe's own settings."""

import math
from collections.abc import Sequence
from dataclasses import replace

from gsbench.analysis.groups import sections_of
from gsbench.analysis.paired import derived_target
from gsbench.core.errors import InputError
from gsbench.engine.session import Request, Session
from gsbench.planning.grid import Entry
from gsbench.planning.plan import Plan
from gsbench.planning.specs import Task
from gsbench.results.collection import Results
from gsbench.results.manifest import Manifest
from gsbench.studies.sweep import tune
from gsbench.tuning.space import RATES


def contenders(plan: Plan, names: Sequence[str]) -> list[Entry]:
    labels = dict.fromkeys(label for name in names for label in plan.labels(name))
    return [entry for label in labels for entry in plan.entries if entry.label == label]


def _title(plans: Sequence[Plan], names: Sequence[str]) -> str:
    by_plan = [contenders(plan, names) for plan in plans]
    labels = dict.fromkeys(entry.label for entries in by_plan for entry in entries)
    if len(labels) < 2 and all(len(own) < 2 and sum(entry.count() for entry in own) < 2 for own in by_plan):
        raise InputError(f"{' and '.join(names)} are one method; name two different ones.")
    return "-vs-".join(labels)


def _has_settings(entry: Entry) -> bool:
    fields = entry.rule.model_fields
    rate = fields["lr"].default or not entry.rule.lanes or entry.block.keys() & set(RATES)
    prescribed = isinstance(entry.block.get("lr"), dict)
    return bool(rate) and (prescribed or all(name in entry.block for name in fields if fields[name].is_required()))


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


def _with_target(request: Request, session: Session) -> Request:
    if request.target is not None or len(request.settings) != 2:
        return request
    rows = zip(request.settings, session.runs(request, "finding a target"), strict=True)
    (section,) = sections_of(replace(run, label=setting.label) for setting, runs in rows for run in runs)
    return replace(request, target=derived_target(section.groups))


def compare(plans: Sequence[Plan], names: Sequence[str], session: Session, unit: str, tuned: bool) -> Results:
    manifest = Manifest(_title(plans, names), "compare", {})
    with_settings = {entry.label for plan in plans for entry in contenders(plan, names) if _has_settings(entry)}
    prepared = []
    for plan in plans:  # Everything is validated before anything runs.
        entries, task = contenders(plan, names), _in_unit(plan, session.task(plan), unit)
        if not tuned:  # A method that has settings for other problems only is missing from this one.
            entries = [entry for entry in entries if _has_settings(entry) or entry.label not in with_settings]
        if not entries:
            raise InputError(f"{plan.name} has none of {', '.join(names)}. Add them to it, or leave it out.")
        unset = [entry.label for entry in entries if not _has_settings(entry)]
        if unset and tuned:
            manifest.notes.append(f"{plan.name} has no settings for {', '.join(unset)}, so only equal tuning is shown")
        own = [] if unset and tuned else plan.settings(entries, task.shape.batch_norm)
        prepared.append((plan, entries, task, own))
        manifest.recipe[plan.name] = dict(plan.document)
    requests = []
    for plan, entries, task, own in prepared:
        if own:
            requests.append(_with_target(Request(task, own, plan.recipe.seeds, plan.target), session))
        if tuned:
            found = tune(plan, entries, task, session)
            manifest.findings.tuning.extend(found.findings)
            requests.append(_with_target(found.request(plan, task), session))
    return session.experiment(manifest, requests)
