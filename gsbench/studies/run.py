"""`gsbench run`: every setting of a recipe on every seed."""

from gsbench.engine.session import Request, Session
from gsbench.planning.plan import Plan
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
    settings, criterion = plan.settings(batch_norm=task.shape.batch_norm), plan.recipe.search.criterion or ""
    return Request(task, settings, plan.recipe.seeds, plan.target, criterion=criterion)


def run_plan(plan: Plan, session: Session) -> Results:
    return session.experiment(Manifest(plan.name, "run", dict(plan.document)), [request_for(plan, session)])
