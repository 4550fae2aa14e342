"""Chunks that are stacked in one tensor give the runs that they give apart."""

from itertools import chain

import numpy as np
import pytest
from helpers import RULES, recipe, usable_settings

import gsbench
from gsbench.engine.chunks import stacked
from gsbench.engine.options import Options
from gsbench.engine.request import Request
from gsbench.engine.session import Session
from gsbench.recipe.plan import load_plan


class DropsTheFastest:
    """At each look, until `fewest` settings are left."""

    def __init__(self, fewest):
        self.fewest, self.key = fewest, str(fewest)

    def keep(self, curves):
        return range(max(self.fewest, len(curves.settings) - 1))


def requests_of(session, entry, **more):
    """Three blocks of different widths. The second ends early, and the others shrink."""
    requests = []
    for block, (count, fewest) in enumerate([(2, 1), (4, 0), (3, 2)]):
        rates = [1e-3 * (1 + block + place / 5) for place in range(count)]
        plan = load_plan(recipe(entry | {"lr": rates}, budget={"steps": 12}, evaluations=12, **more))
        seeds = [2 * block, 2 * block + 1]
        requests.append(Request(session.setup(plan), plan.settings(), seeds, pruner=DropsTheFastest(fewest)))
    return requests


def assert_stacking_changes_nothing(entry, is_stacked=True, **more):
    together, apart = (Session(Options(out=name, jobs=1)) for name in ("together", "apart"))
    requests = requests_of(together, entry, **more)
    assert len(stacked([chunk for request in requests for chunk in request.chunks()])) == 1
    found = together.runs(requests, "")
    assert (len(list(together.store.runs.iterdir())) == 1) == is_stacked
    for request, rows in zip(requests, found, strict=True):
        (expected,) = apart.runs([request], "")
        for run, other in zip(chain(*rows), chain(*expected), strict=True):
            assert run.status == other.status != "failed"
            assert run.curve.keys() == other.curve.keys()
            for name, column in run.curve.items():
                np.testing.assert_allclose(column, other.curve[name], rtol=1e-9)


@pytest.mark.parametrize("name", RULES)
def test_every_rule(name):
    assert_stacking_changes_nothing({"name": name, **usable_settings(name)})


@pytest.mark.parametrize("norm", ["same", "independent", "previous"])
def test_clipping_decay_and_a_warm_start(norm):
    entry = {"name": "adamw", "grad_clip": {"clip": 1, "norm": norm}, "weight_decay": [0.1, 0.3], "schedule": "cosine"}
    assert_stacking_changes_nothing(entry, warm_start={"name": "an_gd", "lr": 0.1, "steps": 2})


def test_a_rule_that_draws_random_numbers_is_taken_apart(tmp_path):
    (tmp_path / "noisy.py").write_text(
        "import torch, gsbench\n"
        "class Noisy(gsbench.Rule):\n"
        "    def step(self, w, state, oracle):\n"
        "        return gsbench.Move(oracle.gradient(w, oracle.draw(4)), 0.01 * float(torch.rand(())))\n"
    )
    assert_stacking_changes_nothing({"name": "noisy.py:Noisy"}, is_stacked=False)


def test_stacked_studies_pick_the_winners_of_separate_ones(monkeypatch):
    study = recipe({"name": "ian_sgd"}, {"name": "adamw"}, budget={"gradients": 4000}, target=50, seeds=5)

    def winners(out):
        trials = gsbench.sweep(study, trials=24, out=out, jobs=1).experiments[0].findings.tuning
        return [[own.best for own in tuning.studies] for tuning in trials]

    together = winners("together")
    monkeypatch.setattr("gsbench.engine.session.stacked", list)
    assert winners("apart") == together
