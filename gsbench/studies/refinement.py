"""Runs the experiment behind a verdict, and again with more evaluations where they were too few to tell costs apart.

Each method is refined by its own runs alone, so that a third method changes no pair's ratio.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import groupby

from gsbench.analysis.curves import cost_bounds, median
from gsbench.analysis.groups import Group, Section, sections_of
from gsbench.analysis.paired import derived_target
from gsbench.engine.session import Request, Session
from gsbench.planning.specs import Task
from gsbench.results.collection import Results
from gsbench.results.manifest import Manifest
from gsbench.results.target import Target

# The share of its cost within which an arrival is known. On a network, evaluations are too dear to ask for as much.
_PRECISION_IF_CHEAP = 0.05
_PRECISION_IF_DEAR = 0.3
_MOST_EVALUATIONS = 20_000


def _vagueness(group: Group, section: Section) -> float:
    """The typical share of an arrival's cost that lies between two evaluations."""
    bounds = [cost_bounds(run, section.given_target, section.unit) for run in group.runs]
    return median([1 - least / most for least, most in bounds if 0 < most < math.inf] or [0.0])


def _refined(request: Request, vagueness: Mapping[str, float], precision: float) -> Iterator[Request]:
    task = request.task
    shares = (vagueness.get(ids[0], 0.0) for ids in request.ids)
    factors = [math.ceil(2 * share / precision) if share > precision else 1 for share in shares]
    for factor, alike in groupby(zip(factors, request.settings, strict=True), key=lambda pair: pair[0]):
        finer = min(factor, max(1, _MOST_EVALUATIONS // task.evaluations))
        refined = replace(task, evaluations=task.evaluations * finer, refinement=task.refinement * finer)
        yield replace(request, task=refined, settings=[setting for _, setting in alike])


def _with_derived_targets(requests: Sequence[Request], sections: Sequence[Section]) -> list[Request]:
    """Each pair has its own target, so only a lone pair's can go into a table or a figure."""
    targets: dict[tuple[str, str], Target | None] = {}
    for section in sections:
        if section.target is None and len(section.groups) == 2:
            target = derived_target(section.groups, section.final_metric)
            targets |= {(run.id, run.protocol): target for group in section.groups for run in group.runs}
    return [replace(r, target=r.target or targets.get((r.ids[0][0], r.protocol))) for r in requests]


def _outline(requests: Sequence[Request]) -> list[tuple[int, Target | None]]:
    return [(request.task.refinement, request.target) for request in requests for _ in request.settings]


def refined_experiment(
    session: Session, manifest: Manifest, requests: Sequence[Request], cheap: Sequence[Task]
) -> Results:
    """As `Session.experiment`. The manifest that is stored in the end is the one in the results.

    Args:
        session: Where runs are made and stored.
        manifest: Without members. It is copied, not changed.
        requests: The runs.
        cheap: The tasks whose runs cost little.
    """
    precisions = {task.problem.key: _PRECISION_IF_CHEAP for task in cheap}
    while True:
        results = session.experiment(deepcopy(manifest), requests)
        sections, vagueness = sections_of(results.runs), dict[str, float]()
        for section in sections:
            for group in section.groups:
                vagueness |= dict.fromkeys((run.id for run in group.runs), _vagueness(group, section))
        revised = [
            part
            for request in _with_derived_targets(requests, sections)
            for part in _refined(request, vagueness, precisions.get(request.task.problem.key, _PRECISION_IF_DEAR))
        ]
        if _outline(revised) == _outline(requests):
            return results
        session.store.remove(results.experiments[0])
        requests = revised
