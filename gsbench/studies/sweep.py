"""`gsbench sweep`: tunes each optimizer on an equal budget, and reruns the winners on fresh seeds."""

from pathlib import Path

from gsbench.engine.session import Session
from gsbench.planning.plan import Plan
from gsbench.results.collection import Results
from gsbench.results.manifest import Findings, Manifest
from gsbench.studies.export import write_recipe
from gsbench.studies.refinement import refined_experiment
from gsbench.tuning.allowance import is_cheap
from gsbench.tuning.search import Search


def sweep(plan: Plan, session: Session) -> tuple[Results, Path]:
    """The runs of every study's winners, and a recipe that holds the recommended setting of each method."""
    plan.require_optimizers()
    task = session.task(plan, tuned=True)
    found = Search(plan, plan.entries, task).run(session)
    manifest = Manifest(f"{plan.name}-sweep", "sweep", dict(plan.document), findings=Findings(found.findings))
    results = refined_experiment(session, manifest, found.requests, [task] if is_cheap(plan, task) else [])
    description = f"The winners of a sweep of {plan.name}."
    return results, write_recipe(session.store, results.experiments[0], plan, task, found.recommended, description)
