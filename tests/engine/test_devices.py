"""What goes wrong on a GPU costs time and never a result. All but the marked tests stage the fault on the CPU."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CLIPPED, curves, recipe, run
from tape import StreamOrder, StreamQueue, TapeQueue

from gsbench.core import norm, queues
from gsbench.core.problem import Placement
from gsbench.core.replay import note_eager
from gsbench.core.switches import switched
from gsbench.engine.devices import configured, fault_of
from gsbench.engine.options import Options
from gsbench.engine.session import Session
from gsbench.engine.workers import Pool
from gsbench.problems.instances.samples import Samples
from gsbench.problems.instances.scoring import Scorer
from gsbench.problems.language_model import CharLSTM
from gsbench.recipe.plan import load_plan

GPT = {"name": "transformer_lm", "data": "text.txt", "width": 8, "layers": 1, "heads": 2, "window": 8}
IAN = {"name": "ian_sgd", "lr": [0.01, 0.03], "clip": 1, "batch_size": 4}
SHORT = {"seeds": 2, "budget": {"steps": 6}, "evaluations": 2, "options": {"jobs": 1}}


@pytest.fixture(autouse=True)
def text():
    Path("text.txt").write_text("to be or not to be, " * 40)
    note_eager.cache_clear()


def replay_on(monkeypatch, make_queue):
    monkeypatch.setattr(queues, "open_queue", lambda placement: make_queue() if placement.replay else queues.Queue())
    monkeypatch.setattr(norm, "_is_free_to_read", lambda tensor: False)


def races(monkeypatch, optimizer, **changes):
    order = StreamOrder()
    replay_on(monkeypatch, lambda: StreamQueue(order))
    with order:
        runs = run(optimizer, **SHORT | changes)
    assert [own.error for own in runs] == [None] * len(runs)
    return order.races


@pytest.mark.parametrize("optimizer", [IAN, {"name": "torch.optim.AdamW", "lr": [0.01, 0.03], "batch_size": 4}])
@pytest.mark.parametrize("changes", [{}, {"problem": GPT}], ids=["small", "network"])
def test_no_stream_reads_what_another_wrote_without_a_wait(monkeypatch, optimizer, changes):
    assert races(monkeypatch, optimizer, **changes) == []


def test_a_missing_wait_is_found(monkeypatch):
    monkeypatch.setattr(StreamQueue, "join", lambda queue: None)
    assert races(monkeypatch, IAN, problem=GPT)


class _RunsOutOfMemory(TapeQueue):
    def capture(self, function):
        raise torch.OutOfMemoryError("no room for a pool")


class _BreaksLater(TapeQueue):
    def capture(self, function):
        replay, results = super().capture(function)
        calls = iter([replay])
        return lambda seed: next(calls, lambda seed: 1 / 0)(seed), results


@pytest.mark.parametrize("queue", [_RunsOutOfMemory, _BreaksLater])
@pytest.mark.parametrize("changes", [{"budget": {"steps": 24}, "evaluations": 8}, {"problem": GPT}])
def test_a_fault_of_replay_gives_the_eager_result_and_a_note(monkeypatch, caplog, queue, changes):
    replay_on(monkeypatch, queue)
    eager = run(IAN, out="eager", replay=False, **SHORT | changes)
    assert "eagerly" not in caplog.text
    for ours, theirs in zip(run(IAN, **SHORT | changes), eager, strict=True):
        np.testing.assert_allclose(ours.curve["objective"], theirs.curve["objective"], rtol=1e-9)
    assert caplog.text.count("runs eagerly") == 1


SPOILS = """
import os, gsbench

class Spoils(gsbench.Rule):
    mode: str = "sound"

    def step(self, w, state, oracle):
        if self.mode == "spoils" and oracle.steps == 5:
            open(f"spoilt-{os.getpid()}", "w").close()
        if os.path.exists(f"spoilt-{os.getpid()}") and oracle.steps >= 5:
            raise RuntimeError("device-side assert triggered")
        return gsbench.Move(oracle.gradient(w, oracle.draw(4)))
"""


@pytest.fixture
def spoiling(monkeypatch):
    Path("spoils.py").write_text(SPOILS)
    for module in ("runner", "workers"):
        monkeypatch.setattr(
            f"gsbench.engine.{module}.fault_of",
            lambda device: "lost" if Path(f"spoilt-{os.getpid()}").exists() else None,
        )
    return [{"name": "spoils.py:Spoils", "label": mode, "mode": mode, "lr": 1e-4} for mode in ("spoils", "sound")]


def test_after_a_kernel_has_spoilt_this_process_the_rest_runs_in_another(spoiling):
    runs = run(*spoiling, seeds=2, options={"jobs": 1})
    assert [own.status for own in runs] == ["failed", "failed", "ok", "ok"]


def test_a_spoilt_worker_is_replaced(spoiling, monkeypatch):
    opened, open_ = [], Pool.open
    monkeypatch.setattr(Pool, "open", lambda *given: opened.append(1) or open_(*given))
    monkeypatch.setattr("gsbench.engine.workers.cores", lambda: 2)
    spoils, sound = spoiling
    many = sound | {"lr": 2e-4, "batch_size": list(range(1, 41))}  # Chunks start in the order of their rates.
    runs = run(spoils, many, seeds=1, budget={"steps": 200}, options={"jobs": 2})
    assert len(opened) == 2
    assert sum(own.status == "ok" for own in runs) > 30  # On a CPU a few jobs wait in a worker's queue.


def test_auto_leaves_a_card_on_which_no_kernel_runs(monkeypatch, caplog):
    monkeypatch.setattr("gsbench.engine.session.choose_devices", lambda *_, **__: ["cuda:99"])
    monkeypatch.setattr("gsbench.engine.session.gpu_pays", lambda *_: True)
    assert fault_of("cuda:99")
    assert Session(Options()).setup(load_plan(recipe(CLIPPED))).device == "cpu"
    assert "GPU cannot be used" in caplog.text


@pytest.mark.parametrize("precision", ["full", "tf32"])
def test_a_users_fp32_precision_is_overridden_and_restored(monkeypatch, precision):
    matmul, conv = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    with switched(matmul, "fp32_precision", "tf32"), switched(conv, "fp32_precision", "ieee"):
        with configured("cuda", 1, precision, strict=True):
            assert matmul.fp32_precision == conv.fp32_precision == ("ieee" if precision == "full" else "tf32")
            assert torch.are_deterministic_algorithms_enabled()
            assert not torch.is_deterministic_algorithms_warn_only_enabled()
        assert (matmul.fp32_precision, conv.fp32_precision) == ("tf32", "ieee")
        assert not torch.are_deterministic_algorithms_enabled()


def test_recurrent_layers_stay_in_float32_under_bfloat16():
    class Inputs(CharLSTM):
        def inputs(self, stored, dtype):
            return stored

    layer, values = torch.nn.LSTM(4, 4), torch.randn(3, 2, 4)
    outputs = Scorer(Inputs(), Placement(bfloat16=True), False).outputs(layer, Samples(values, values), augment=False)
    torch.testing.assert_close(outputs[0], layer(values)[0], rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("seeds", [2, 100])
def test_the_norm_of_a_gpu_holds_any_float32(monkeypatch, seeds):
    monkeypatch.setattr(norm, "_SMALL", 0)
    lanes = (torch.randn(seeds, 3, 70) * torch.tensor([1e-30, 1, 1e30]).view(1, 3, 1))[..., :64]
    expected = lanes.double().square().sum(-1, keepdim=True).sqrt()
    torch.testing.assert_close(norm._fused_norm([lanes], True, 2, torch.float64), expected, rtol=1e-12, atol=0)


@pytest.mark.cuda
def test_the_norm_makes_no_copy_of_the_lanes():
    lanes = torch.randn(4, 4, 2**22, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    norm.global_norm([lanes], lanes=True)
    assert torch.cuda.max_memory_allocated() - before < lanes.nbytes / 100


@pytest.mark.cuda
def test_sixteen_lanes_in_bfloat16_repeat_exactly_and_match_their_eager_runs():
    study = {"problem": GPT | {"width": 64}, "seeds": 8, "dtype": "float32", "precision": "bfloat16"}
    study["options"] = {"device": "cuda"}
    first = run(IAN, **study)
    assert curves(first) == curves(run(IAN, out="again", **study))
    for ours, theirs in zip(first, run(IAN, out="eager", replay=False, **study), strict=True):
        np.testing.assert_allclose(ours.curve["objective"], theirs.curve["objective"], rtol=2e-2)
