import gc
import math
import weakref
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CLIPPED, DOUBLE, SMALL, curves, recipe, run

from gsbench.engine import runner, workers
from gsbench.engine.options import Options
from gsbench.engine.oracle import CountingOracle
from gsbench.engine.session import Session
from gsbench.experiments.run import request_for
from gsbench.problems.phase_retrieval import PhaseRetrieval
from gsbench.recipe.plan import load_plan
from gsbench.results.stats.curves import cost_to_target

IAN = {"name": "ian_sgd", "lr": 0.002, "clip": 10, "batch_size": 8}


def test_a_seed_sees_the_same_batches_in_any_company():
    problem = PhaseRetrieval(dim=3, measurements=50)
    alone, together = (CountingOracle(problem.instance(seeds, DOUBLE)) for seeds in ([7], [3, 7, 9]))
    together.draw(5, "independent")
    for size in (4, 9000, 4):
        for own, shared in zip(alone.draw(size).content, together.draw(size).content, strict=True):
            assert torch.equal(own[0], shared[1])


def test_a_run_is_the_same_alone_and_in_a_grid():
    (alone,) = run(IAN, seeds=[2], out="alone")
    grid = run(IAN | {"lr": [0.001, 0.002], "beta": [2 / 3, 1], "clip": [5, 10]}, seeds=4, out="grid")
    (same,) = [other for other in grid if other.id == alone.id]
    for name, column in alone.curve.items():
        np.testing.assert_allclose(same.curve[name], column, rtol=1e-10)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_diverging_lane_changes_no_other(dtype):
    calm, wild = (run(IAN | {"lr": [0.001, top]}, dtype=dtype, out=f"to {top}") for top in (0.002, 1e6))
    assert [item.status for item in wild] == ["ok"] * 3 + ["diverged"] * 3
    assert curves(wild[:3]) == curves(calm[:3])


def test_a_diverged_run_keeps_its_curve_and_has_not_reached_the_target():
    # On w²/2 each step multiplies w by -2, so the objective passes a million times its start at step 10.
    problem = {"name": "norm_power", "power": 2}
    (lost,) = run({"name": "gd", "lr": 3}, problem=problem, seeds=1, evaluations=30, target=1)
    assert lost.status == "diverged"
    np.testing.assert_allclose(lost.curve["objective"], 0.5 * 4.0 ** np.arange(11))
    assert cost_to_target(lost, lost.target, "steps") == math.inf
    (early,) = run({"name": "gd", "lr": 3}, problem=problem, seeds=1, evaluations=30, diverged_above=10)
    assert early.curve["step"][-1] == 3


def test_shuffled_epochs_use_every_sample_once():
    instance = PhaseRetrieval(dim=2, measurements=10).instance([0], DOUBLE)
    oracle = CountingOracle(instance, shuffle=True)
    seen = torch.cat([oracle.draw(4).content[1][0] for _ in range(5)]).view(2, 10)
    assert seen[0].tolist() != seen[1].tolist()
    assert all(sorted(epoch.tolist()) == sorted(instance.train[1][0].tolist()) for epoch in seen)


@pytest.mark.parametrize(
    ("budget", "steps"), [({"steps": 12}, 12), ({"samples": 120}, 12), ({"gradients": 121}, 13), ({"epochs": 2}, 15)]
)
def test_budgets_end_at_the_first_step_that_spends_them(budget, steps):
    (result,) = run(IAN, budget=budget, seeds=1, evaluations=3)
    assert result.curve["step"][-1] == steps
    assert len(result.curve["step"]) == 4
    assert result.curve["samples"][-1] == 10 * steps
    assert result.curve["epochs"][-1] == 8 * steps / 60


def test_a_budget_in_seconds_runs_each_run_alone():
    results = run(IAN, budget={"seconds": 0.02}, seeds=2)
    assert all(result.curve["seconds"][-1] >= 0.02 for result in results)
    assert results[0].curve["seconds"][-1] != results[1].curve["seconds"][-1]


def test_the_record_of_clipping():
    # ‖w‖ goes 4, 3.5, … by clipped steps of 0.5, and clipping stops once it is down to 1.
    problem = {"name": "norm_power", "power": 2, "init_scale": 4.2}
    (result,) = run(
        {"name": "clip_gd", "lr": 0.5, "clip": 1}, problem=problem, seeds=1, budget={"steps": 10}, evaluations=2
    )
    assert result.clipped_share == 0.7
    np.testing.assert_allclose(result.curve["clipped"], [math.nan, 1, 0.4])
    np.testing.assert_allclose(result.curve["norm"], [math.nan, 2.2, 0.175])
    np.testing.assert_allclose(result.curve["step_length"], [math.nan, 0.5, 0.0875])
    assert {"torch", "device", "threads", "git_commit", "gsbench"} <= result.provenance.keys()


def test_the_warm_start_is_free():
    warm = {"name": "gd", "lr": 0.5, "steps": 2}
    (result,) = run({"name": "gd", "lr": 0.5}, problem={"name": "norm_power", "power": 2}, seeds=1, warm_start=warm)
    assert result.curve["distance"][0] == pytest.approx(0.25)
    assert result.curve["samples"][0] == 0


def test_workers_do_not_change_the_numbers():
    grid = [IAN | {"lr": [0.001, 0.002]}, CLIPPED, {"name": "torch.optim.Adam", "batch_size": 8}]
    one, two = (run(*grid, dtype="float32", out=f"jobs{jobs}", options={"jobs": jobs}) for jobs in (1, 2))
    assert curves(one) == curves(two)


def test_workers_that_cannot_be_forked_give_the_same_numbers(monkeypatch):
    monkeypatch.setattr("gsbench.engine.workers._can_fork", lambda jobs: False)
    assert curves(run(IAN, CLIPPED, options={"jobs": 2}, out="spawned")) == curves(
        run(IAN, CLIPPED, options={"jobs": 1})
    )


def test_chunks_grow_with_a_grid_but_stay_enough_for_several_cores():
    def chunks(settings):
        grid = CLIPPED | {"lr": {"log": [1e-4, 1e-2], "count": settings}, "batch_size": 64}
        plan = load_plan(recipe(grid, problem={"name": "phase_retrieval"}, seeds=16))
        found = request_for(plan, Session(Options(device="cpu"))).chunks()
        assert len({id_ for chunk in found for id_ in chain(*chunk.ids)}) == sum(c.runs for c in found) == 16 * settings
        return found

    small, large, huge = map(chunks, (32, 320, 3200))
    assert len(small) > 1
    assert len(large) >= 8
    assert 2 * small[0].runs <= large[0].runs < huge[0].runs <= 6 * small[0].runs


def test_workers_spread_over_gpus_and_never_outnumber_the_cores(monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 4)
    chunks = request_for(load_plan("phase", ["threads=2"]), Session(Options(device="cpu"))).chunks()
    jobs = list(map(runner.Job, chunks))
    assert workers._slots(jobs, ["cuda:0", "cuda:1"], 3) == ["cuda:0", "cuda:1", "cuda:0"]
    assert workers._slots(jobs, ["cpu"], 16) == ["cpu", "cpu"]


@pytest.mark.parametrize(("fits", "status"), [(2, "ok"), (0, "failed")])
def test_a_chunk_that_runs_out_of_memory_is_split(monkeypatch, fits, status):
    loop = runner.Loop

    def cramped(chunk, *rest):
        if chunk.runs > fits:
            raise torch.OutOfMemoryError
        return loop(chunk, *rest)

    monkeypatch.setattr(runner, "Loop", cramped)
    results = run(IAN | {"lr": [0.001, 0.002, 0.003]}, problem=SMALL)
    assert [result.status for result in results] == [status] * 9
    assert fits or "smaller batch" in results[0].error


def test_a_finished_chunk_frees_its_instance_without_the_garbage_collector(monkeypatch):
    made, make = [], PhaseRetrieval.instance

    def watched(*arguments):
        made.append(weakref.ref(instance := make(*arguments)))
        return instance

    monkeypatch.setattr(PhaseRetrieval, "instance", watched)
    monkeypatch.setattr("gsbench.engine.chunks._DATA_BYTES", {"cpu": 1})
    monkeypatch.setattr("gsbench.engine.runner._KEPT_INSTANCES", 1)
    gc.disable()
    try:
        run(IAN, {"name": "torch.optim.Adafactor"}, seeds=4, options={"jobs": 1})
        assert len(made) > 4
        assert sum(reference() is not None for reference in made) == 1
    finally:
        gc.enable()


class KeepsLowRates:
    key = "low rates"

    def keep(self, standing):
        limit = 0.0025 if standing.costs["step"][-1] >= 10 else 1
        return [place for place, setting in enumerate(standing.settings) if setting.rate < limit]


@pytest.mark.parametrize("network", [False, True])
@pytest.mark.parametrize(
    "optimizer",
    [
        {"name": "ian_storm", "clip": 1},
        {"name": "muon", "grad_clip": {"clip": 0.1, "norm": "previous"}},
        {"name": "torch.optim.AdamW"},
        {"name": "torch.optim.Adafactor"},
    ],
    ids=lambda optimizer: optimizer["name"],
)
def test_lanes_that_leave_change_nothing_for_the_rest(monkeypatch, optimizer, network):
    monkeypatch.setattr("gsbench.engine.chunks._MODULE_SECONDS", 1)
    problem = (
        {"name": f"{Path(__file__).with_name('replay_cases.py')}:Habits", "habit": "dropout"} if network else SMALL
    )
    entry = optimizer | {"lr": [0.001, 0.002, 0.003], "batch_size": 8}
    session = Session(Options(device="cpu", jobs=1))
    request = request_for(load_plan(recipe(entry, problem=problem, seeds=2)), session)
    whole, raced = session.runs([request, replace(request, pruner=KeepsLowRates())], "")
    assert [own.curve["step"][-1] for row in raced for own in row] == [30, 30, 30, 30, *[10 if network else 15] * 2]
    for ours, theirs in zip(chain(*raced), chain(*whole), strict=True):
        assert ours.status == "ok"
        assert ours.id != theirs.id
        np.testing.assert_allclose(ours.curve["objective"], theirs.curve["objective"][: len(ours.curve["step"])], 1e-9)


@pytest.mark.parametrize(
    ("name", "overrides", "tuned", "device"),
    [
        ("phase", [], False, "cpu"),
        ("phase", ["problem.dim=2000", "seeds=2000"], False, "cuda"),
        ("phase", ["seeds=200"], True, "cuda"),
    ],
)
def test_auto_takes_the_gpu_only_for_work_that_pays_for_starting_it(monkeypatch, name, overrides, tuned, device):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("gsbench.engine.session.fault_of", lambda device: None)
    monkeypatch.setattr("gsbench.engine.devices.cores", lambda: 16)
    assert Session(Options()).setup(load_plan(name, overrides), tuned).device == device
    assert Session(Options(device="cuda")).setup(load_plan(name, overrides), tuned).device == "cuda"


def test_only_gsbenchs_own_code_runs_in_inference_mode(monkeypatch):
    Path("mine.py").write_text("from gsbench.optimizers.clipped import ClipSGD\n\n\nclass Mine(ClipSGD): ...\n")
    seen, draw = set(), CountingOracle.draw

    def modes(*entries, **changes):
        seen.clear()
        assert {own.status for own in run(*entries, options={"jobs": 1, "force": True}, **changes)} == {"ok"}
        return seen

    monkeypatch.setattr(CountingOracle, "draw", lambda *a: seen.add(torch.is_inference_mode_enabled()) or draw(*a))
    theirs = {"name": "torch.optim.SGD", "lr": 1e-5}
    assert modes(CLIPPED) == {True}
    assert modes(CLIPPED | {"name": "mine.py:Mine"}) == {False}
    assert modes(theirs) == {False}
    assert modes(CLIPPED | {"groups": [{"match": "w", "optimizer": theirs}]}) == {False}


def test_an_instance_that_served_an_own_rule_can_still_be_differentiated():
    exact = CLIPPED | {"batch_size": "full"}
    run(exact, options={"jobs": 1})
    ((_, instance),) = runner._instances.values()
    w = instance.start().map(torch.Tensor.requires_grad_)
    batch = instance.batch(None, "")
    (found,) = torch.autograd.grad(instance.loss(w, batch).sum(), w.values)
    torch.testing.assert_close(found, instance.gradient(w, batch).values)
