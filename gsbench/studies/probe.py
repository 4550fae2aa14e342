"""`gsbench probe`: follows an optimizer's trajectory, and fits the paper's assumptions along it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from gsbench.analysis.curves import final_badness, median
from gsbench.analysis.fits import fit_noise, fit_pl, fit_smoothness
from gsbench.core.errors import ExecutionError, InputError
from gsbench.core.oracle import BatchSize
from gsbench.engine.machine import configured
from gsbench.engine.session import Request, Session
from gsbench.engine.training import Training, build_rules, starting_point
from gsbench.loading.plugins import user_traceback
from gsbench.planning.grid import Entry
from gsbench.planning.plan import Plan
from gsbench.planning.problems import build_problem, placement_for
from gsbench.planning.specs import OptimizerSpec, Task
from gsbench.probing import advice
from gsbench.probing.geometry import POOL, Geometry
from gsbench.recipe.document import from_python
from gsbench.results.collection import Results
from gsbench.results.manifest import Findings, Manifest
from gsbench.results.probe import ProbeFindings
from gsbench.studies.export import write_recipe

_SEEDS_ON_LANES = 4
# Beyond these multiples of the first gradient norm, a run has diverged or rounding has taken over.
_TRUSTED_NORMS = {"float32": (1e-9, 1e3), "float64": (1e-30, 1e3)}


def _followed(plan: Plan, task: Task, session: Session, label: str | None) -> OptimizerSpec:
    """Of the candidates, the one that gets furthest without diverging; on a network, the first."""
    entries = [entry for entry in plan.entries if label is None or entry.label in plan.labels(label)]
    settings = plan.settings(entries, task.shape.batch_norm)
    if len(settings) == 1 or task.shape.effort.large:
        return settings[0]
    quick = replace(task, evaluations=min(task.evaluations, 20), metrics=("objective",))
    (rows,) = session.runs([Request(quick, settings, plan.recipe.seeds[:_SEEDS_ON_LANES])], "choosing a trajectory")
    standings = [
        (sum(run.status != "ok" for run in runs), median([final_badness(run) for run in runs])) for runs in rows
    ]
    return settings[standings.index(min(standings))]


@torch.no_grad()
def trace(
    task: Task, setting: OptimizerSpec, seeds: Sequence[int], batch_size: BatchSize, points: int, session: Session
) -> tuple[dict[str, np.ndarray], Training, Geometry]:
    """Measurements as `[points, seeds, ...]`. They crowd at the start, where the gradient falls fastest."""
    placement = placement_for(session.devices(task)[0], task.dtype, task.precision)
    instance = build_problem(task.problem).instance(seeds, placement)
    training = Training.of(task, instance, build_rules([setting]), starting_point(task, instance))
    geometry = Geometry(instance, batch_size, 2 / 3)
    marks, measured = list(np.linspace(0, 1, points, endpoint=False) ** 2), []
    with session.progress.stage("probing", 1):
        while training.progress < 1:
            if not marks or training.progress < marks[0]:
                training.step()
                continue
            marks = [mark for mark in marks if mark > training.progress]
            before = training.w.clone()
            training.step()
            point = geometry.measure(before, training.w - before)
            measured.append(point | {"step": np.full(len(seeds), training.oracle.steps - 1.0)})
            session.progress.moved(1 - len(marks) / points)
    return {name: np.stack([values[name] for values in measured]) for name in measured[0]}, training, geometry


def _gaps(task: Task, losses: np.ndarray, training: Training, geometry: Geometry) -> tuple[np.ndarray, str]:
    """The loss above its optimum, and where that optimum comes from."""
    if task.shape.optimum is not None:
        return losses - task.shape.optimum, "known"
    if task.shape.effort.large:
        return (losses if (losses >= 0).all() else losses * np.nan), "taken as 0, a lower bound"
    least = np.fmin(geometry.least_loss(training.w), np.nanmin(losses, axis=0))
    gaps = losses - least
    return np.where(gaps > 1e-4 * np.abs(least), gaps, np.nan), "estimated by L-BFGS"


def measure(
    task: Task, setting: OptimizerSpec, seeds: Sequence[int], size: BatchSize, points: int, session: Session
) -> ProbeFindings:
    with (
        configured(
            session.devices(task)[0], task.threads or (1 if not task.shape.effort.large else None), task.precision
        ),
        task.plugins(setting).running(),
    ):
        traced, training, geometry = trace(task, setting, seeds, size, points, session)
        traced["gap"], optimum = _gaps(task, traced["loss"], training, geometry)
    low, high = (traced["grad_norm"][0] * factor for factor in _TRUSTED_NORMS[task.dtype])
    kept = (traced["grad_norm"] > low) & (traced["grad_norm"] < high)
    values = {name: column[kept] for name, column in traced.items()}
    norms, errors = values["grad_norm"], values.pop("errors")
    values["noise"] = np.quantile(errors, 0.95, axis=1)
    angles = {name.removeprefix("bias_"): values[name] for name in values if name.startswith("bias_")}
    return ProbeFindings(
        problem=task.problem.record,
        followed=setting.label,
        seeds=list(seeds),
        steps=training.oracle.steps,
        measured_on=task.shape.size if not task.shape.effort.large else min(POOL, task.shape.size),
        smoothness=fit_smoothness(norms, np.fmax(values["secant"], values["hessian"])),
        pl=fit_pl(norms, values["gap"], optimum),
        noise=fit_noise(norms, errors, size),
        bias={name: median(column) for name, column in angles.items() if errors.any()},
        points={name: column.tolist() for name, column in values.items()},
    )


def probe(
    plan: Plan, session: Session, label: str | None, batch_size: int | None, points: int | None
) -> tuple[Results, Path | None]:
    """The findings, with the suggested settings' runs where those are cheap; and their recipe."""
    plan.require_optimizers()
    task = session.task(plan)
    setting = _followed(plan, task, session, label)
    lanes = not task.shape.effort.large and setting.component.load().lanes
    size = batch_size or setting.params["batch_size"]
    seeds = plan.recipe.seeds[: _SEEDS_ON_LANES if lanes else 1]
    try:
        found = measure(task, setting, seeds, size, points or (48 if not task.shape.effort.large else 12), session)
    except InputError:
        raise
    except Exception as error:
        raise ExecutionError(f"the probe failed:\n{user_traceback(error)}") from None
    entries = advice.suggested(found.smoothness, found.noise, found.points["grad_norm"])
    entries += advice.conservative(found.smoothness, found.noise, found.steps)
    settings = plan.settings(Entry.read(from_python(entry, plan.document.origin)) for entry in entries)
    findings = Findings(probe=replace(found, suggested=entries))
    manifest = Manifest(f"{plan.name}-probe", "probe", dict(plan.document), findings=findings)
    checks = (
        [Request(task, settings, plan.recipe.seeds, plan.target, "suggested")]
        if settings and not task.shape.effort.large
        else []
    )
    results = session.experiment(manifest, checks)
    if not settings:
        return results, None
    return results, write_recipe(
        session.store, manifest, plan, task, settings, f"Settings suggested by a probe of {plan.name}."
    )
