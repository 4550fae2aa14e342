"""A real Dask cluster on loopback, whose workers have their own folders."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import CLIPPED, ROOT, curves, recipe, write_recipe

import gsbench
from gsbench.core.errors import ExecutionError
from gsbench.engine.cluster.shares import Claims, Offer, WorkerShare, share_of
from gsbench.engine.devices import cores

distributed = pytest.importorskip("distributed")

RULE = """
import importlib, os, time
from pathlib import Path
from gsbench import Data, Move, Rule, TensorProblem

HERE = Path(__file__).parent

class Mine(Rule):
    def step(self, w, state, oracle):
        if not state:
            late = importlib.import_module("".join(["hel", "per"]))
            extra = sum(float(file.read_text()) for file in HERE.glob("*.extra"))
            state["factor"] = late.FACTOR * (1 + extra) * float(open("mine/scale.txt").read())
        if oracle.steps == 20:
            state["factor"] *= float((HERE / "late.txt").read_text())
        return Move(oracle.gradient(w, oracle.draw(self.batch_size)), state["factor"])

class Flagged(Rule):
    def step(self, w, state, oracle):
        return Move(oracle.gradient(w, oracle.draw(self.batch_size)), 1 + (HERE / "a.extra").exists())

class Bowl(TensorProblem):
    def build(self, rng):
        return Data(train=(rng.standard_normal((8, 2)),), start=rng.standard_normal(2))

    def loss(self, w, x):
        return (w - x).square().sum(-1) ** 2

class Meeting(Rule):
    '''Ends only if two processes run it at once.'''
    place: str

    def step(self, w, state, oracle):
        if oracle.steps == 10:
            Path(self.place, str(os.getpid())).touch()
        deadline = time.monotonic() + 120
        while oracle.steps == 10 and len(os.listdir(self.place)) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return Move(oracle.gradient(w, oracle.draw(self.batch_size)))
"""
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, home):
        self.home, self.processes = home, []
        self.scheduler = self.start("scheduler", "--port", "0")
        with self.client():
            self.address = json.loads((home / "address.json").read_text())["address"]

    def client(self):
        return distributed.Client(scheduler_file=str(self.home / "address.json"), timeout=60)

    def start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--scheduler-file", "address.json"]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        self.processes.append(subprocess.Popen(command, cwd=self.home, env=environment, stderr=subprocess.DEVNULL))
        return self.processes[-1]

    def add_workers(self, count, threads, nanny="--no-nanny"):
        options = [nanny, "--nthreads", str(threads), "--local-directory", str(self.home)]
        workers = [self.start("worker", *options) for _ in range(count)]
        with self.client() as client:
            client.wait_for_workers(count, timeout=60)
        return workers


@pytest.fixture
def cluster(tmp_path):
    (home := tmp_path / "cluster").mkdir()
    started = Cluster(home)
    yield started
    for process in reversed(started.processes):
        process.kill()
        process.wait()


@pytest.fixture
def mine():
    (folder := Path("mine")).mkdir()
    table = "x,z,y\n" + "".join(f"{i},{i * i % 7},{i % 5}\n" for i in range(30))
    files = {"rule.py": RULE, "helper.py": "FACTOR = 0.5", "a.extra": "0.25", "scale.txt": "0.9", "table.csv": table}
    for name, text in (files | {"late.txt": "0.7"}).items():
        (folder / name).write_text(text)
    return folder


@contextmanager
def after_the_first_result(action):
    """Yields a list that will hold the number of result files at the time of the action."""
    seen = []

    def watch():
        deadline = time.monotonic() + 120
        while not (files := list(Path("results/runs").glob("*.json"))) and time.monotonic() < deadline:
            time.sleep(0.005)
        action()
        seen.append(len(files))

    watcher = threading.Thread(target=watch)
    watcher.start()
    yield seen
    watcher.join()


def test_workers_get_every_file_survive_a_death_and_give_the_same_numbers(cluster, mine):
    workers = cluster.add_workers(2, threads=2)
    optimizer = {"name": "mine/rule.py:Mine", "lr": 1e-3, "batch_size": list(range(1, 21))}
    problem = {"name": "quartic_regression", "data": "mine/table.csv", "target": "y"}
    study = recipe(optimizer, problem=problem, budget={"steps": 300})
    with after_the_first_result(workers[0].kill) as seen:
        found = gsbench.run(study, scheduler=cluster.address).runs
    assert 0 < seen[0] < 20
    assert curves(found) == curves(gsbench.run(study, out="local", device="cpu").runs)
    stored = set(Path("results/runs").iterdir())
    gsbench.run(study, device="cpu")
    assert set(Path("results/runs").iterdir()) == stored


def test_chunks_that_a_worker_splits_and_the_optimizers_of_groups_find_their_files(cluster, mine):
    cluster.add_workers(1, threads=1)
    grouped = {"name": "sgd", "lr": 1e-3, "groups": [{"match": "*", "optimizer": "mine/rule.py:Mine"}]}
    searching = {"name": "torch.optim.LBFGS", "batch_size": "full", "line_search_fn": "strong_wolfe"}
    study = recipe(grouped, searching, problem="mine/rule.py:Bowl", budget={"steps": 2})
    found, local = (
        gsbench.run(study, scheduler=cluster.address).runs,
        gsbench.run(study, out="local", device="cpu").runs,
    )
    assert {run.status for run in found} == {"ok"}
    assert curves(found) == curves(local)
    assert [run.optimizer for run in found] == [run.optimizer for run in local]

    flagged = recipe({"name": "mine/rule.py:Flagged", "lr": 1e-4})
    with pytest.raises(ExecutionError, match="under `depends_on`"):
        gsbench.run(flagged, scheduler=cluster.address)
    found = gsbench.run(flagged | {"depends_on": "mine/a.extra"}, scheduler=cluster.address).runs
    assert curves(found) == curves(gsbench.run(flagged, out="local", device="cpu").runs)


@pytest.mark.skipif(cores() < 2, reason="needs two cores")
def test_a_late_worker_runs_a_job_on_each_thread_and_a_network_on_its_share(cluster, mine, tmp_path):
    (place := tmp_path / "meeting").mkdir()
    optimizer = {"name": "mine/rule.py:Meeting", "lr": 1e-3, "batch_size": [1, 2], "place": str(place)}
    Path("text.txt").write_text("to be or not to be, " * 20)
    problem = {"name": "transformer_lm", "data": "text.txt", "window": 32, "width": 256, "layers": 1}
    network = recipe(CLIPPED | {"batch_size": 32}, problem=problem, budget={"steps": 1}, threads=None, seeds=2)
    joining = threading.Timer(1, cluster.add_workers, [1, 2, "--nanny"])
    joining.start()
    assert {run.provenance["threads"] for run in gsbench.run(network, scheduler=cluster.address).runs} == {2}
    joining.join()
    runs = gsbench.run(recipe(optimizer), scheduler=cluster.address).runs
    assert {(run.status, run.provenance["threads"]) for run in runs} == {("ok", 1)}


def test_a_dead_scheduler_gives_one_message_and_keeps_what_was_finished(cluster, cli):
    cluster.add_workers(1, threads=1)
    study = write_recipe(CLIPPED | {"batch_size": list(range(1, 21))}, budget={"steps": 1000})
    with after_the_first_result(cluster.scheduler.kill):
        failure = cli("run", study, "--scheduler", cluster.address, code=1)
    assert "stopped answering" in failure.stderr
    assert "Traceback" not in failure.stderr
    kept = 3 * len(list(Path("results/runs").glob("*.json")))
    assert 0 < kept < 60
    assert f"{60 - kept} runs computed, {kept} reused" in cli("run", study).stderr


@pytest.mark.cuda
def test_a_worker_uses_its_gpu(cluster):
    cluster.add_workers(2, threads=2)
    study = recipe(CLIPPED | {"batch_size": [4, 8, 16]})
    found = gsbench.run(study, scheduler=cluster.address, device="cuda").runs
    assert curves(found) == curves(gsbench.run(study, out="local", device="cuda").runs)


def offers(count, threads, cores=16):
    return {f"worker{index}": Offer(threads, cores, frozenset(range(cores)), None) for index in range(count)}


@pytest.mark.parametrize(
    ("machine", "gpus", "shares"),
    [
        (offers(4, 4), 2, [(4, (0,)), (4, (1,)), (4, (0,)), (4, (1,))]),
        (offers(2, 16), 4, [(8, (0, 2)), (8, (1, 3))]),
        (offers(1, 2), 0, [(2, ())]),
        (offers(3, 1, cores=2), 1, [(1, (0,))] * 3),
        # Two jobs of a batch system on one machine, each confined to its own cores and GPU.
        ({f"job{i}": Offer(8, 8, frozenset(range(8 * i, 8 * i + 8)), str(i)) for i in (0, 1)}, 1, [(8, (0,))] * 2),
    ],
)
def test_workers_divide_their_machine(machine, gpus, shares):
    assert [share_of(address, machine, gpus) for address in machine] == [WorkerShare(*share) for share in shares]


def test_a_job_waits_for_room_and_takes_a_free_gpu():
    claims, gpus, taken = Claims(), {"cuda:0": 1, "cuda:1": 1}, []

    def take():
        with claims.taking(gpus, 1, 60) as device:
            taken.append(device)

    third = threading.Thread(target=take)
    with claims.taking(gpus, 1, 60) as first:
        with claims.taking(gpus, 1, 60) as second:
            third.start()
            third.join(0.05)
            with claims.taking(gpus, 1, 0.01) as fourth:
                assert not taken
                assert fourth is None
        third.join()
    assert [first, second, *taken] == ["cuda:0", "cuda:1", "cuda:1"]
