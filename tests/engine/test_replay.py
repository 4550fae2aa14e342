"""Replayed runs against eager ones: on a CPU tape everywhere, and on CUDA graphs where there is a GPU."""

from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, RULES, curves, image_file, run, usable_settings
from tape import Tape, TapeQueue
from torch.utils._python_dispatch import TorchDispatchMode

from gsbench.core import norm, queues
from gsbench.core.problem import Placement
from gsbench.engine.loop import Loop
from gsbench.problems.instances.sparse import SparseMatrix
from gsbench.problems.instances.sparse_batches import DevicePicker

CASES = Path(__file__).with_name("replay_cases.py")
IAN = {"name": "ian_sgd", "lr": [0.01, 0.03], "clip": 1, "batch_size": 8}
TABLE = {"data": "synthetic", "rows": 60, "features": 4}


class Device:
    """Runs recipes on one kind of queue, and counts the replays that really stood in for Python."""

    def __init__(self, name, kind, monkeypatch):
        self.options, self.replays, capture = {"device": name, "jobs": 1}, 0, kind.capture

        def counted(queue, function):
            replay, results = capture(queue, function)
            calls = []

            def counting(seed):
                self.replays += bool(calls)  # The first is the rehearsal's.
                calls.append(seed)
                replay(seed)

            return counting, results

        monkeypatch.setattr(kind, "capture", counted)

    def require_same(self, *optimizers, replayed=True, rtol=1e-9, **changes):
        changes = {"seeds": 2, "budget": {"steps": 32}, "evaluations": 8} | changes
        eager = run(*optimizers, out="eager", options=self.options, replay=False, **changes)
        assert self.replays == 0
        for ours, theirs in zip(run(*optimizers, options=self.options, **changes), eager, strict=True):
            assert (ours.status, ours.error, list(ours.curve)) == ("ok", None, list(theirs.curve))
            for name, column in theirs.curve.items():
                np.testing.assert_allclose(ours.curve[name], column, rtol=rtol, err_msg=name)
        assert (self.replays > 0) == replayed


@pytest.fixture(params=["tape", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request, monkeypatch):
    if request.param == "cuda":
        return Device("cuda", queues.CudaQueue, monkeypatch)
    monkeypatch.setattr(queues, "open_queue", lambda placement: TapeQueue() if placement.replay else queues.Queue())
    monkeypatch.setattr(norm, "_is_free_to_read", lambda tensor: False)
    return Device("cpu", TapeQueue, monkeypatch)


@pytest.mark.parametrize("name", RULES)
def test_every_rule_replays_to_its_eager_run(device, name):
    settings = usable_settings(name, lr=[1e-4, 3e-4], schedule="cosine", weight_decay=0.1)
    device.require_same({"name": name, **settings} | ({"refresh_every": 6} if name == "spider" else {}))


@pytest.mark.parametrize(
    "problem",
    [
        {"name": "dro", **TABLE},
        {"name": "dro", "divergence": "cvar", **TABLE},
        {"name": "quartic_regression", **TABLE},
        {"name": "logistic_regression", **TABLE},
        {"name": "norm_power", "noise": "gaussian"},
        {"name": "matrix_quartic"},
        {"name": f"{ROOT / 'benchmarks' / 'own_code.py'}:Quartic"},
    ],
    ids=lambda problem: problem["name"][-20:],
)
def test_every_small_problem_replays_to_its_eager_run(device, problem):
    clipped = {"name": "adam", "lr": 0.01, "grad_clip": {"clip": [0.1, 1], "norm": "previous"}}
    device.require_same(IAN | {"lr": 1e-4}, clipped, problem=problem, budget={"samples": 1300}, evaluations=5)


@pytest.mark.parametrize("name", ["logistic_regression", "dro"])
def test_sparse_data_replays_to_its_eager_run(device, name, monkeypatch):
    def device_picker(matrix, dtype):
        return DevicePicker(SparseMatrix.of(matrix, Placement(dtype=dtype)), 2)

    monkeypatch.setattr("gsbench.problems.instances.features.HostPicker", device_picker)
    Path("sparse").write_text("".join(f"{row % 3} {row + 1}:1{' 200:0.5' * (row % 2)}\n" for row in range(40)))
    full = {"name": "gd", "lr": 1e-5}
    device.require_same(IAN | {"lr": 1e-4}, full, problem={"name": name, "data": "sparse"})


@pytest.mark.parametrize("name", ["image_classification", "char_lstm", "transformer_lm"])
def test_every_network_replays_to_its_eager_run(device, name):
    Path("text.txt").write_text("to be or not to be, " * 20)
    problem = {
        "image_classification": {"network": "small_cnn", "data": image_file(size=8)},
        "char_lstm": {"data": "text.txt", "window": 8, "hidden": 8},
        "transformer_lm": {"data": "text.txt", "window": 8, "width": 8, "layers": 1, "heads": 2, "dropout": 0.1},
    }[name]
    others = [{"name": name, "lr": 0.01, "batch_size": 4, "grad_clip": 1} for name in ("muon", "torch.optim.AdamW")]
    changes = {"problem": {"name": name, **problem}, "budget": {"steps": 6}, "evaluations": 2}
    device.require_same(IAN | {"lr": 0.03}, *others, rtol=1e-7, **changes)


@pytest.mark.parametrize(
    ("habit", "replayed"),
    [
        *((habit, True) for habit in ("none", "swapped state", "period")),
        *((habit, False) for habit in ("item", "late counter", "global counter", "late branch")),
        *((habit, False) for habit in ("python random", "numpy random", "torch random")),
    ],
)
def test_a_rule_with_any_habit_gives_its_eager_numbers(device, habit, replayed):
    device.require_same({"name": f"{CASES}:Habit", "habit": habit, "lr": 0.1}, replayed=replayed, budget={"steps": 56})


@pytest.mark.parametrize(
    ("habit", "replayed"),
    [
        *((habit, True) for habit in ("none", "dropout", "unused", "buffer in place")),
        *((habit, False) for habit in ("item", "tolist", "if", "mask", "late counter", "iterator", "python random")),
        *((habit, False) for habit in ("numpy random", "buffer rebound", "hidden write", "host tensor")),
        *((habit, False) for habit in ("sparse", "max norm")),
    ],
)
def test_a_model_with_any_habit_gives_its_eager_numbers(device, habit, replayed):
    changes = {"problem": {"name": f"{CASES}:Habits", "habit": habit}, "budget": {"steps": 12}, "evaluations": 2}
    device.require_same({"name": "sgd", "lr": 0.1, "batch_size": 8}, replayed=replayed, **changes)


@pytest.mark.parametrize("size", [16, "full"])
def test_graphs_are_dropped_when_a_rarer_call_changes_the_model(device, size):
    spider = {"name": "spider", "lr": 0.1, "batch_size": 8, "refresh_every": 5, "refresh_batch_size": size}
    problem = {"name": f"{CASES}:Habits", "habit": "counts large batches"}
    device.require_same(spider, problem=problem, budget={"steps": 9}, evaluations=1)


@pytest.mark.parametrize("network", [False, True])
def test_a_replayed_run_resumes_to_the_same_curve(device, monkeypatch, network):
    changes = {"problem": {"name": f"{CASES}:Habits", "habit": "dropout"}} if network else {"dtype": "float32"}
    changes |= {"seeds": 1, "budget": {"steps": 24}}
    optimizer = {"name": "adam", "lr": 0.01, "batch_size": 8, "schedule": "cosine"}
    expected, step, interrupted = run(optimizer, out="whole", options=device.options, **changes), Loop._step, []

    def step_until_interrupted(loop):
        if loop.steps >= 12 and not interrupted:
            interrupted.append(loop.steps)
            raise KeyboardInterrupt
        return step(loop)

    monkeypatch.setattr(Loop, "_step", step_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(optimizer, options=device.options | {"checkpoint_every": 0}, **changes)
    assert list(Path("results/checkpoints").iterdir())
    assert curves(run(optimizer, options=device.options, **changes)) == curves(expected)
    assert device.replays


def test_chunks_that_take_turns_keep_their_numbers(device, monkeypatch):
    monkeypatch.setattr("gsbench.engine.chunks.Chunk.may_run_beside", lambda chunk, other: True)
    monkeypatch.setattr("gsbench.engine.recorder._BUFFERED_VALUES", {"cpu": 1, "cuda": 1})
    optimizers = [IAN, {"name": "adam", "lr": 0.01}, {"name": "nsgdm", "lr": 0.01}]
    together = run(*optimizers, options=device.options)
    alone = [result for optimizer in optimizers for result in run(optimizer, out="alone", options=device.options)]
    assert curves(together) == curves(alone)
    assert device.replays


class _Counter(TorchDispatchMode):
    issued, paused = 0, False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.issued += not (self.paused or op.is_view)
        return op(*args, **kwargs or {})


def operations_per_step(monkeypatch, optimizer, replay, steps, **changes):
    """What Python issues, which is what a GPU waits for. A replay counts as one. Set-up and evaluation cancel out."""
    counter, play, counts = _Counter(), Tape.play, []

    def as_one(tape, seed):
        counter.issued, counter.paused = counter.issued + 1, True
        play(tape, seed)
        counter.paused = False

    with monkeypatch.context() as patch:
        patch.setattr(Tape, "play", as_one)
        for length in (steps, 2 * steps):
            with counter:
                run(
                    optimizer,
                    options={"jobs": 1, "force": True},
                    replay=replay,
                    budget={"steps": length},
                    evaluations=1,
                    **changes,
                )
            counts.append(counter.issued)
    return (counts[1] - 2 * counts[0]) / steps


@pytest.mark.parametrize("device", ["tape"], indirect=True)
def test_python_issues_next_to_nothing_for_a_small_problems_step(device, monkeypatch):
    eager, replayed = (operations_per_step(monkeypatch, IAN, replay, 64) for replay in (False, True))
    assert 0 < replayed < 0.5
    assert eager > 20


@pytest.mark.parametrize("device", ["tape"], indirect=True)
def test_python_issues_as_little_for_a_deep_network_as_for_a_shallow_one(device, monkeypatch):
    Path("text.txt").write_text("to be or not to be, " * 5)

    def count(layers, replay):
        problem = {"name": "transformer_lm", "data": "text.txt", "window": 4, "width": 4, "heads": 1, "layers": layers}
        return operations_per_step(monkeypatch, IAN | {"lr": 0.01}, replay, 4, problem=problem, seeds=1)

    shallow, deep, eager = count(1, True), count(3, True), count(3, False)
    assert 0 < shallow == deep < eager / 5
