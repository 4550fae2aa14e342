"""`gsbench run`: every setting of a recipe on every seed."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gsbench.engine.options import Options
from gsbench.engine.session import Request, Session
from gsbench.planning.plan import Plan, RecipeSource, load_plan
from gsbench.results.collection import Results
from gsbench.results.manifest import Manifest
from gsbench.studies.expectations import check_expectations_apply


def check_runnable(plan: Plan) -> int:
    """Validates every setting without touching any data, and returns how many there are."""
    plan.require_optimizers()
    check_expectations_apply(plan)
    return len(plan.settings())


def request_for(plan: Plan, session: Session) -> Request:
    task = session.task(plan)
    return Request(task, plan.settings(batch_norm=task.shape.batch_norm), plan.recipe.seeds, plan.target)


def run_plan(plan: Plan, session: Session) -> Results:
    return session.experiment(Manifest(plan.name, "run", dict(plan.document)), [request_for(plan, session)])


def run(
    recipe: RecipeSource,
    *,
    out: str | Path = "results",
    overrides: Sequence[str] = (),
    data_dir: str | Path | None = None,
    **options: Any,
) -> Results:
    """Run a recipe, given as a path, a shipped name or a mapping.

    `overrides` are as for `--set`. The other options are `device`, `jobs`, `scheduler`, `offline`
    and `force`, as on the command line.
    """
    data_dir = data_dir or os.environ.get("GSBENCH_DATA_DIR")
    options.setdefault("offline", os.environ.get("GSBENCH_OFFLINE", "").lower() in ("1", "true", "yes", "on"))
    session = Session(Options(Path(out), data_dir=Path(data_dir) if data_dir else None, **options))
    plan = load_plan(recipe, overrides)
    check_runnable(plan)
    return run_plan(plan, session)
