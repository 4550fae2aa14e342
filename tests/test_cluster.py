import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from helpers import curves, recipe

import gsbench

distributed = pytest.importorskip("distributed")

RULE = """
from gsbench import Move, Rule
from helper import FACTOR

class Mine(Rule):
    def step(self, w, state, oracle):
        return Move(oracle.gradient(w, oracle.draw(self.batch_size)), FACTOR)
"""


@pytest.fixture
def cluster(tmp_path):
    (home := tmp_path / "cluster").mkdir()
    shared = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        "address.json",
    ]
    worker = ["worker", *shared, "--no-nanny", "--nthreads", "1", "--local-directory", str(home)]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *arguments], cwd=home, stderr=subprocess.DEVNULL)
        for arguments in (["scheduler", *shared, "--port", "0"], worker, worker)
    ]
    try:
        with distributed.Client(scheduler_file=str(home / "address.json"), timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads((home / "address.json").read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gets_the_files_survives_a_dead_worker_and_gives_the_same_numbers(cluster):
    address, workers = cluster
    (mine := Path("mine")).mkdir()
    (mine / "rule.py").write_text(RULE)
    (mine / "helper.py").write_text("FACTOR = 0.5")
    (mine / "table.csv").write_text("x,z,y\n" + "".join(f"{i},{i * i % 7},{i % 5}\n" for i in range(30)))
    optimizer = {"name": "mine/rule.py:Mine", "lr": 1e-3, "batch_size": list(range(1, 41))}
    problem = {"name": "quartic_regression", "data": "mine/table.csv", "target": "y"}
    study = recipe(optimizer, problem=problem, budget={"steps": 1000})
    expected, seen = gsbench.run(study, out="local", device="cpu").runs, []

    def sabotage():
        deadline = time.monotonic() + 120
        while not (files := list(Path("results/runs").glob("*.json"))) and time.monotonic() < deadline:
            time.sleep(0.005)
        mine.rename("elsewhere")  # From here on, only the workers' own copies exist.
        workers[0].kill()
        seen.append(len(files))

    saboteur = threading.Thread(target=sabotage)
    saboteur.start()
    found = gsbench.run(study, scheduler=address).runs
    saboteur.join()
    assert 0 < seen[0] < 40 and curves(found) == curves(expected)
