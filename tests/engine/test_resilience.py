"""Commands that are killed, interrupted, starved of disk or left without workers."""

import errno
import multiprocessing
import os
import random
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from helpers import CLIPPED, curves, image_file, run, strict_json, write_recipe

import gsbench
import gsbench.experiments.run  # Once here, and not in each fork.
from gsbench.cli.main import commands
from gsbench.engine.oracle import CountingOracle
from gsbench.engine.training import Training

pytestmark = pytest.mark.skipif(sys.platform != "linux" or torch.cuda.is_available(), reason="forks the test process")

MANY_CHUNKS = {"name": "ian_sgd", "lr": [1e-3, 2e-3], "clip": 10, "batch_size": list(range(8, 128))}


def started(*arguments):
    """The command in a process of its own. A fork spares each of many the import of torch."""

    def command():
        os.setsid()
        with Path("output.txt").open("a", buffering=1) as sys.stdout:
            sys.stderr = sys.stdout
            commands(list(arguments))

    process = multiprocessing.get_context("fork").Process(target=command)
    process.start()
    return process


def stored():
    return {path: path.read_bytes() for path in Path("results/runs").glob("*.json")}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_twenty_kills_lose_nothing_and_change_nothing(cli):
    recipe, rng, kept = write_recipe(MANY_CHUNKS, dtype="float32", budget={"steps": 300}), random.Random(0), {}
    for kill in range(20):
        process = started("run", recipe, "--jobs", str(1 + kill % 2))
        if kill % 4:  # The others die while starting up.
            wait_for(lambda seen=kept: len(list(Path("results/runs").glob("*.json"))) > len(seen))
        time.sleep(rng.uniform(0, 0.04))
        os.kill(process.pid, signal.SIGKILL)
        process.join()
        assert process.exitcode == -signal.SIGKILL
        assert kept.items() <= stored().items()
        kept = stored()
        assert all(strict_json(path.read_text())["format"] == 1 for path in Path("results").rglob("*.json"))
    assert f"{720 - 6 * len(kept)} runs computed" in cli("run", recipe).stderr
    assert curves(gsbench.load("results").runs) == curves(gsbench.run(recipe, out="undisturbed").runs)


@pytest.mark.parametrize("jobs", ["1", "2"])
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_prints_what_is_done_and_exits_cleanly(sent, jobs):
    process = started("run", write_recipe(MANY_CHUNKS, budget={"steps": 500}), "--jobs", jobs)
    wait_for(lambda: len(stored()) > 2)
    workers = psutil.Process(process.pid).children()
    os.killpg(process.pid, sent)
    process.join(30)
    output = Path("output.txt").read_text()
    assert process.exitcode == 130
    assert "final objective" in output
    assert "Traceback" not in output
    assert not psutil.wait_procs(workers, 10)[1]
    assert len(gsbench.load("results").runs) == 6 * len(stored())


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two workers")
def test_a_dead_worker_is_replaced():
    process = started("run", write_recipe(MANY_CHUNKS, budget={"steps": 100}), "--jobs", "2")
    wait_for(stored)
    psutil.Process(process.pid).children()[-1].kill()
    process.join(60)
    assert process.exitcode == 0
    assert len(gsbench.load("results").runs) == 720


def test_two_commands_share_a_folder():
    recipes = [write_recipe(MANY_CHUNKS | {"batch_size": list(range(n, n + 10))}, path=f"{n}.yaml") for n in (8, 13)]
    processes = [started("run", recipe) for recipe in recipes]
    for process in processes:
        process.join(60)
    results = gsbench.load("results")
    assert [process.exitcode for process in processes] == [0, 0]
    assert (len(results.runs), len(results.experiments)) == (
        90,
        2,
    )


def test_a_full_disk_keeps_what_was_written(cli, monkeypatch):
    recipe, room = write_recipe(CLIPPED | {"batch_size": [4, 5, 6]}), iter([True, True])

    def fsync(descriptor):
        if not next(room, False):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert "No space left" in cli("run", recipe, code=1).stderr
    assert len(list(Path("results/runs").iterdir())) == 1
    assert "6 runs computed, 3 reused" in cli("run", recipe).stderr


@pytest.mark.parametrize(
    "optimizer",
    [
        {"name": "ian_storm", "clip": 1},
        {"name": "torch.optim.AdamW"},
        {"name": "schedulefree.SGDScheduleFree"},
        {"name": "pytorch_optimizer.SAM", "base_optimizer": "torch.optim.Adam"},
        {"name": "muon", "grad_clip": {"clip": 0.1, "norm": "previous"}},
    ],
    ids=str,
)
@pytest.mark.parametrize("network", [True, False])
def test_a_checkpoint_resumes_to_the_same_curve(monkeypatch, optimizer, network):
    images = {"name": "image_classification", "network": "small_cnn", "data": image_file(size=8)}
    changes = {"seeds": 1, "budget": {"steps": 12}, "sampling": "shuffle", "dtype": "float32"} | (
        {"problem": images} if network else {}
    )
    optimizer, step, taken = optimizer | {"lr": 1e-3, "batch_size": 8, "schedule": "cosine"}, Training.step, []

    stopped = []

    def counted(training):
        if type(training.oracle) is CountingOracle:  # Not among a plug-in's first steps in miniature.
            taken.append(training.oracle.steps)
        if len(taken) == 8 and not stopped:
            stopped.append(True)
            raise KeyboardInterrupt
        return step(training)

    expected = run(optimizer, out="undisturbed", **changes)
    monkeypatch.setattr(Training, "step", counted)
    with pytest.raises(KeyboardInterrupt):
        run(optimizer, options={"checkpoint_every": 0}, **changes)
    assert curves(run(optimizer, **changes)) == curves(expected)
    assert expected[0].status == "ok"
    assert taken[8:] == [7, 8, 9, 10, 11]
    assert not list(Path("results/checkpoints").iterdir())
