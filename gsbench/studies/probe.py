"""`gsbench probe`: follows an optimizer's trajectory, and fits the paper's assumptions along it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gsbench.analysis.curves import final_badness, median
from gsbench.analysis.fits import QUANTILE, fit_noise, fit_pl, fit_smoothness
from gsbench.core.errors import ExecutionError, InputError
from gsbench.engine.machine import configured
from gsbench.engine.options import Progress
from gsbench.engine.session import Request, Session
from gsbench.loading.plugins import user_traceback
from gsbench.planning.grid import Entry
from gsbench.planning.plan import Plan
from gsbench.planning.specs import OptimizerSpec, Task
from gsbench.probing import advice
from gsbench.probing.reference import POOL
from gsbench.probing.trajectory import Course, trace
from gsbench.recipe.document import from_python
from gsbench.results.collection import Results
from gsbench.results.manifest import Findings, Manifest
from gsbench.results.probe import ProbeFindings
from gsbench.studies.export import write_recipe

_SEEDS = 4
_POINTS = 48
# A large model is measured at fewer places. Three trajectories are the fewest that give an interval by themselves.
_SEEDS_IF_LARGE = 3


def _followed(plan: Plan, task: Task, session: Session, label: str | None) -> OptimizerSpec:
    """Of the candidates, the one that gets furthest without diverging; on a large model, the first."""
    entries = [entry for entry in plan.entries if label is None or entry.label in plan.labels(label)]
    settings = plan.settings(entries, task.shape.batch_norm)
    if len(settings) == 1 or task.shape.effort.large:
        return settings[0]
    quick = replace(task, evaluations=min(task.evaluations, 20), metrics=("objective",))
    (rows,) = session.runs([Request(quick, settings, plan.recipe.seeds[:_SEEDS])], "choosing a trajectory")
    standings = [
        (sum(run.status != "ok" for run in runs), median([final_badness(run) for run in runs])) for runs in rows
    ]
    return settings[standings.index(min(standings))]


def _measure(course: Course, seeds: Sequence[int], progress: Progress) -> ProbeFindings:
    task, setting, large = course.task, course.setting, course.task.shape.effort.large
    groups = [seeds] if setting.component.load().lanes and not large else [[seed] for seed in seeds]
    traced: list[dict[str, np.ndarray]] = []
    with (
        configured(course.device, task.threads or (None if large else 1), task.precision),
        task.plugins(setting).running(),
        progress.stage("probing", 1),
    ):
        for group in groups:
            found = trace(course, group, lambda share: progress.moved((len(traced) + share) / len(groups)))
            traced.append(found.columns)
    points = {name: np.concatenate([columns[name] for columns in traced]) for name in traced[0]}
    norms, errors, trajectories = points["grad_norm"], points.pop("errors"), points["seed"]
    points["noise"] = np.quantile(errors, QUANTILE, axis=1)
    angles = {name.removeprefix("bias_"): points[name] for name in points if name.startswith("bias_")}
    return ProbeFindings(
        problem=task.problem.record,
        followed=setting.label,
        seeds=list(seeds),
        steps=found.training.oracle.steps,
        measured_on=min(POOL, task.shape.size) if large else task.shape.size,
        smoothness=fit_smoothness(norms, np.fmax(points["secant"], points["hessian"]), trajectories),
        pl=fit_pl(norms, points["gap"], trajectories, found.optimum),
        noise=fit_noise(norms, errors, trajectories, course.batch_size),
        bias={name: median(column) for name, column in angles.items() if errors.any()},
        points={name: column.tolist() for name, column in points.items()},
    )


def probe(
    plan: Plan,
    session: Session,
    label: str | None,
    batch_size: int | None,
    points: int | None,
    trajectories: int | None,
) -> tuple[Results, Path | None]:
    """The findings, with the suggested settings' runs where those are cheap; and their recipe."""
    plan.require_optimizers()
    task = session.task(plan)
    setting = _followed(plan, task, session, label)
    large = task.shape.effort.large
    seeds = plan.recipe.seeds[: _SEEDS_IF_LARGE if large else _SEEDS]
    if trajectories:
        seeds = tuple(dict.fromkeys([*plan.recipe.seeds, *range(trajectories)]))[:trajectories]
    points_if_large = 8 if len(seeds) >= _SEEDS_IF_LARGE else 12
    points = points or (points_if_large if large else _POINTS)
    course = Course(task, setting, session.devices(task)[0], batch_size or setting.params["batch_size"], points)
    try:
        found = _measure(course, seeds, session.progress)
    except InputError:
        raise
    except Exception as error:
        raise ExecutionError(f"the probe failed:\n{user_traceback(error)}") from None
    entries = advice.suggested(found.smoothness, found.noise, found.points["grad_norm"])
    entries += advice.conservative(found.smoothness, found.noise, found.steps)
    settings = plan.settings(Entry.read(from_python(entry, plan.document.origin)) for entry in entries)
    findings = Findings(probe=replace(found, suggested=entries))
    manifest = Manifest(f"{plan.name}-probe", "probe", dict(plan.document), findings=findings)
    checks = [Request(task, settings, plan.recipe.seeds, plan.target, "suggested")] if settings and not large else []
    results = session.experiment(manifest, checks)
    if not settings:
        return results, None
    return results, write_recipe(
        session.store, manifest, plan, task, settings, f"Settings suggested by a probe of {plan.name}."
    )
