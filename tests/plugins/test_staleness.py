"""A stored run is reused exactly as long as everything that its plug-ins used is unchanged."""

import importlib
import os
import py_compile
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CLIPPED, ROOT, curves, recipe, run, write_recipe

import gsbench
from gsbench.core.built_data import bytes_of
from gsbench.engine.checkpoint import Checkpoint

HEAD = """
import functools, importlib, os, runpy, sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import numpy as np, torch
from gsbench import Data, TensorProblem

HERE = Path(__file__).parent
NAME = "".join(["fac", "tor"])  # No reading of the source finds a file of this name.

@functools.cache
def factor():
    return float({expression})
"""
OPTIMIZER = """
class Mine(torch.optim.Optimizer):
    def __init__(self, params, lr=0.01):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            for p in group["params"]:
                p -= factor() * group["lr"] * p.grad
"""
PROBLEM = """
class Bowl(TensorProblem):
    def build(self, rng):
        return Data(train=(np.zeros((4, 1)),), start=np.ones(1))

    def loss(self, w, x):
        return factor() * (w - x).square().sum(-1) / 2
"""
MINE = {"name": "mine/opt.py:Mine", "lr": 0.1, "batch_size": 2}
SGD = MINE | {"name": "sgd"}
BOWL = {"name": "norm_power", "power": 2, "dim": 1}
SHORT = {"budget": {"steps": 2}, "evaluations": 2}
LATE_IMPORT = "importlib.import_module(NAME).K"


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def plug_in(expression, folder="mine"):
    write(f"{folder}/opt.py", HEAD.format(expression=expression) + OPTIMIZER)
    write(f"{folder}/problem.py", HEAD.format(expression=expression) + PROBLEM)


def factor_of(result):
    """Each step multiplies the distance by 1 − 0.1·factor."""
    objective = result.curve["objective"]
    return round(10 * (1 - (objective[1] / objective[0]) ** 0.5), 6)


def factors(*optimizers, problem=BOWL, **changes):
    return {factor_of(result) for result in run(*optimizers, problem=problem, **{"seeds": 2} | SHORT | changes)}


def stored_files():
    return {path: path.stat().st_mtime_ns for path in Path("results/runs").iterdir()}


def in_database(value):
    with closing(sqlite3.connect("mine/factor.db")) as database:
        database.execute(f"pragma user_version = {value}")


def in_many_files(value):
    for index in range(40):
        write(f"mine/factor/{index}.txt", str(value if index == 39 else 0))


def in_a_package(value):
    write("mine/factor/__init__.py", "from .inner import K")
    write("mine/factor/inner.py", f"K = {value}")


def in_text(path):
    return lambda value: write(path, str(value))


def in_a_variable(value):
    os.environ.update(factor=str(value))


def in_a_flag(value):
    write("mine/factor/on" if value == 2 else "mine/factor/other", "")


def in_source(value):
    write("mine/factor.py", f"K = {value}")


WAYS = {
    "late import": (LATE_IMPORT, in_source),
    "late package": (LATE_IMPORT, in_a_package),
    "runpy": ("runpy.run_path(str(HERE / f'{NAME}.py'))['K']", in_source),
    "beside it": ("(HERE / NAME).read_text()", in_text("mine/factor")),
    "above it": ("np.loadtxt(HERE.parent / NAME)", in_text("factor")),
    "working folder": ("open(NAME).read()", in_text("factor")),
    "in a thread": ("ThreadPoolExecutor().submit(np.loadtxt, NAME).result()", in_text("factor")),
    "torch.load": ("torch.load(NAME)", lambda value: torch.save(torch.tensor(value), "factor")),
    "memmap": ("np.memmap(NAME)[0]", lambda value: Path("factor").write_bytes(bytes([value]))),
    "compiled reader": ("torch.from_file('k.bin', size=1, dtype=torch.uint8)", lambda v: write("k.bin", chr(v))),
    "sqlite": ("sqlite3.connect(HERE / f'{NAME}.db').execute('pragma user_version').fetchone()[0]", in_database),
    "listing": ("len(list(HERE.glob('*.part')))", lambda value: write(f"mine/{value}.part", "")),
    "many files": ("sum(np.loadtxt(file) for file in (HERE / NAME).iterdir())", in_many_files),
    "appears": ("1 + (HERE / 'on.flag').exists()", lambda value: value == 2 and write("mine/on.flag", "")),
    "flag in a folder": ("1 + (HERE / NAME / 'on').exists()", in_a_flag),
    "setdefault": ("os.environ.setdefault('factor', '1')", in_a_variable),
    "copied variables": ("os.environ.copy()[NAME]", in_a_variable),
    "expandvars": ("os.path.expandvars('$factor')", in_a_variable),
    "variable": ("os.getenv(NAME)", in_a_variable),
}


@pytest.mark.parametrize("role", ["optimizer", "problem"])
@pytest.mark.parametrize("way", WAYS)
def test_a_changed_input_is_run_again_and_an_unchanged_one_is_not(way, role, monkeypatch):
    monkeypatch.setenv("factor", "0")
    expression, store = WAYS[way]
    plug_in(expression)
    optimizer, problem = (MINE, BOWL) if role == "optimizer" else (SGD, "mine/problem.py:Bowl")
    for value in (1, 2):
        store(value)
        assert factors(optimizer, problem=problem) == {value}
        before = stored_files()
        assert factors(optimizer, problem=problem) == {value}
        assert stored_files() == before
        assert {factor_of(result) for result in gsbench.load("results").runs} == {value}


LATE = """
import os
from pathlib import Path
from gsbench import Move, Rule

class Late(Rule):
    def step(self, w, state, oracle):
        factor = float({}) if oracle.steps == 9 else 1.0
        return Move(oracle.gradient(w, oracle.draw(self.batch_size)), factor)
"""


def last_factor(**changes):
    (result,) = run(
        MINE | {"name": "mine/late.py:Late"}, problem=BOWL, seeds=1, budget={"steps": 10}, evaluations=10, **changes
    )
    before, after = result.curve["objective"][-2:]
    return round(10 * (1 - (after / before) ** 0.5), 6)


@pytest.mark.parametrize(
    ("expression", "store", "declared"),
    [
        ("open('factor').read()", in_text("factor"), []),
        ("os.environ.get('factor', 1)", lambda value: value == 2 and in_a_variable(2), []),
        ("__import__('fac' + 'tor').K", in_source, []),
        ("1 + Path('mine/factor/on').exists()", in_a_flag, ["mine/factor"]),
    ],
    ids=["file", "variable", "module", "depends_on"],
)
def test_an_input_that_matters_only_late_counts(expression, store, declared, monkeypatch):
    monkeypatch.setenv("factor", "")
    monkeypatch.delenv("factor")
    write("mine/late.py", LATE.format(expression))
    for value in (1, 2):
        store(value)
        assert last_factor(depends_on=declared) == value
        before = stored_files()
        assert last_factor(depends_on=declared) == value
        assert stored_files() == before


def test_a_file_that_is_edited_during_a_run_is_not_taken_for_what_ran():
    write("mine/late.py", LATE.format("[open('factor').read(), os.system('echo 2 > factor')][0]"))
    write("factor", "1")
    assert [last_factor(), last_factor()] == [1, 2]


def test_a_missing_dependency_is_refused(cli):
    assert "depends_on: no file or folder" in cli("run", write_recipe(depends_on="confg"), code=2).stderr


@pytest.mark.parametrize(("start", "first_builds"), [("np.ones(1)", 2), ("1 + rng.random(1)", 9)])
def test_data_is_built_once_for_each_seed_that_differs(start, first_builds):
    counted = f"print(file=open('builds', 'a')) or Data(train=(np.zeros((4, 1)),), start={start})"
    plug_in("1")
    write("mine/problem.py", re.sub(r"Data\(train.*", counted, Path("mine/problem.py").read_text()))
    study = recipe(SGD, CLIPPED, problem="mine/problem.py:Bowl", seeds=9, **SHORT)
    for expected in (first_builds, 1):
        write("builds", "")
        gsbench.run(study, jobs=1)
        assert len(Path("builds").read_text()) == expected


@pytest.mark.parametrize("holder", ["np.zeros(5000)", "torch.zeros(5000).data", "[0.0] * 5000"])
def test_no_run_sees_what_another_left_in_its_class(holder):
    counting = f"    room = {holder}\n    def __init__"
    source = OPTIMIZER.replace("    def __init__", counting).replace("factor()", "(1 + float(self.room[0]))")
    write("mine/opt.py", HEAD.format(expression=1) + source + "        self.room[0] += 1\n")
    for result in run(MINE, problem=BOWL, seeds=3, **SHORT):
        np.testing.assert_allclose(result.curve["objective"], 0.5 * np.array([1, 0.9, 0.9 * 0.8]) ** 2)


def test_a_file_read_once_counts_for_later_runs_of_that_process():
    plug_in("open(NAME).read()")
    write("factor", "1")
    factors(MINE, seeds=[0])
    factors(MINE, seeds=[1])
    write("factor", "2")
    assert factors(MINE, seeds=[1]) == {2}


def test_workers_record_what_they_read():
    plug_in(LATE_IMPORT)
    for value in (1, 2):
        in_source(value)
        assert factors(MINE | {"batch_size": [1, 2]}, options={"jobs": 2}) == {value}


@pytest.mark.parametrize("name", ["mine/opt.py:Mine", "opt.Mine"])
def test_a_helper_that_a_notebook_imported_before_its_edit(name, monkeypatch):
    plug_in("factor_module.K")
    write("mine/opt.py", "import factor as factor_module\n" + Path("mine/opt.py").read_text())
    in_source(1)
    monkeypatch.syspath_prepend(Path("mine").resolve())
    py_compile.compile("mine/factor.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    theirs = {module: importlib.import_module(module) for module in ("factor", "opt")}
    try:
        in_source(2)
        assert factors(MINE | {"name": name}) == {2}
        assert all(sys.modules[module] is theirs[module] for module in theirs)
        assert theirs["factor"].K == 1
    finally:
        del sys.modules["factor"], sys.modules["opt"]


def test_copies_of_a_plug_in_keep_their_own_helpers():
    for folder, value in (("a", 1), ("b", 2)):
        plug_in(LATE_IMPORT, folder)
        write(f"{folder}/factor.py", f"K = {value}")
    copies = [MINE | {"name": f"{folder}/opt.py:Mine", "label": folder} for folder in "ab"]
    for order in (copies, copies[::-1]):
        results = run(*order, problem=BOWL, **SHORT)
        assert {(result.label, factor_of(result)) for result in results} == {("a", 1), ("b", 2)}


def test_a_moved_folder_reuses_its_runs_and_follows_its_own_files(monkeypatch, tmp_path):
    (tmp_path / "first").mkdir()
    monkeypatch.chdir(tmp_path / "first")
    plug_in(f"{LATE_IMPORT} * np.loadtxt(HERE.parent / NAME)")
    in_source(1)
    write("factor", "1")
    factors(MINE)
    monkeypatch.chdir(shutil.copytree(tmp_path / "first", tmp_path / "deeper" / "second"))
    before = stored_files()
    (result, _) = run(MINE, problem=BOWL, seeds=2, **SHORT)
    assert stored_files() == before
    used = {item.name for item in result.plugins[0].inputs if item.kind in ("source", "file")}
    assert used == {"opt.py", "factor.py", "../factor"}
    write("factor", "3")
    assert factors(MINE) == {3}


@pytest.mark.parametrize(
    "optimizer",
    [
        SGD | {"groups": [{"match": "*", "optimizer": MINE["name"]}]},
        MINE | {"name": "pytorch_optimizer.Lookahead", "optimizer": "opt.Mine", "k": 100},
    ],
    ids=["group", "base class"],
)
def test_an_optimizer_that_another_names_counts_too(optimizer, monkeypatch):
    pytest.importorskip("pytorch_optimizer")
    plug_in(LATE_IMPORT)
    monkeypatch.syspath_prepend(Path("mine").resolve())
    for value in (1, 2):
        in_source(value)
        assert factors(optimizer) == {value}
    write("mine/opt.py", Path("mine/opt.py").read_text().replace("p -= ", "p -= 2 * "))
    assert factors(optimizer) == {4}
    sys.modules.pop("opt", None)
    shutil.copytree("mine", "moved/mine")
    shutil.copytree("results", "moved/results")
    monkeypatch.chdir("moved")
    before = stored_files()
    assert factors(optimizer) == {4}
    assert stored_files() == before


def test_a_plug_in_that_keeps_a_log_and_a_cache_is_still_reused():
    plug_in("cached()")
    write(
        "mine/opt.py",
        Path("mine/opt.py").read_text()
        + """
def cached():
    with open("log.txt", "a") as log:
        log.write("called")
    try:
        return open("cache.txt").read()
    except FileNotFoundError:
        Path("cache.txt").write_text("1")
        return 1
""",
    )
    factors(MINE)
    factors(MINE, seeds=3)
    before = stored_files()
    write("log.txt", "")
    assert factors(MINE, seeds=3) == {1}
    assert stored_files() == before
    assert len({result.optimizer["code"] for result in gsbench.load("results").runs}) == 1


def test_runs_on_two_versions_of_a_file_are_never_paired(cli):
    plug_in("open(NAME).read()")
    for value, optimizer in ((1, SGD), (2, CLIPPED)):
        write("factor", str(value))
        run(optimizer, problem="mine/problem.py:Bowl", **SHORT)
    assert "cannot be paired" in cli("compare", "sgd", "clip_sgd", "--results", "results", code=2).stderr


def test_an_interrupted_experiment_shows_no_outdated_run(monkeypatch):
    plug_in("open(NAME).read()")
    write("factor", "1")
    factors(MINE, CLIPPED)
    write("factor", "2")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("gsbench.engine.workers.run_jobs", interrupt)
    with pytest.raises(KeyboardInterrupt):
        factors(MINE, CLIPPED)
    newest = max(Path("results/experiments").iterdir(), key=lambda path: path.stat().st_mtime_ns)
    assert {result.label for result in gsbench.load(newest).runs} == {"clip_sgd"}


@pytest.mark.parametrize("value", [1, 2])
def test_a_checkpoint_is_resumed_only_with_the_same_inputs(value, monkeypatch, caplog):
    plug_in("open(NAME).read()")
    write("factor", "1")
    save = Checkpoint.save

    def save_and_stop(self, state):
        save(self, state)
        raise KeyboardInterrupt

    study = {"problem": BOWL, "seeds": 1, "options": {"checkpoint_every": 1e-9}}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        run(MINE, **study)
    write("factor", str(value))
    assert curves(run(MINE, **study)) == curves(run(MINE, out="fresh", **study))
    assert ("start again" in caplog.text) == (value == 2)


def install(package, version, text, requires=""):
    for old in Path("site-packages").glob(f"{package}_dist-*"):
        shutil.rmtree(old)
    write(f"site-packages/{package}/__init__.py", text)
    folder = f"site-packages/{package}_dist-{version}.dist-info"
    write(f"{folder}/METADATA", f"Name: {package}-dist\nVersion: {version}\n{requires}")
    write(f"{folder}/top_level.txt", package)


def test_an_upgraded_package_is_run_again_and_one_upgraded_under_a_notebook_is_not_trusted(monkeypatch):
    plug_in("importlib.import_module('outer').K")
    install("outer", "1.0", "from inner import K", "Requires-Dist: inner-dist\n")
    install("inner", "1.0", "K = 1")
    monkeypatch.syspath_prepend(Path("site-packages").resolve())
    try:
        (result,) = run(MINE, problem=BOWL, seeds=1, **SHORT)
        versions = {item.name: item.state for item in result.plugins[0].inputs if item.kind == "package"}
        assert versions == {"outer-dist": "1.0", "inner-dist": "1.0"}
        assert result.plugins[0].reusable
        install("inner", "2.0", "K = 2")
        importlib.invalidate_caches()
        assert factors(MINE, seeds=1) == {1}  # Python keeps an installed package until it is restarted.
    finally:
        del sys.modules["outer"], sys.modules["inner"]
    search_path = os.pathsep.join([str(ROOT), "site-packages"])
    command = [sys.executable, "-m", "gsbench", "run", write_recipe(MINE, problem=BOWL, seeds=1, **SHORT)]
    subprocess.run([*command, "--device", "cpu"], env=os.environ | {"PYTHONPATH": search_path}, check=True)
    assert {factor_of(result) for result in gsbench.load("results").runs} == {2}


def test_an_optional_package_that_is_installed_later_counts(monkeypatch):
    plug_in("1 + (importlib.util.find_spec(NAME) is not None)")
    Path("site-packages").mkdir()
    monkeypatch.syspath_prepend(Path("site-packages").resolve())
    assert factors(MINE) == {1}
    write("site-packages/factor.py", "")
    write("site-packages/factor-1.0.dist-info/METADATA", "Name: factor\nVersion: 1.0\n")
    assert factors(MINE) == {2}


def test_data_of_any_form_is_hashed_by_content():
    from scipy import sparse

    def forms(value):
        tensor = torch.tensor([[0.0, value]])
        nested = ({"ids": tensor.bfloat16()}, (tensor.numpy(), None))
        return [tensor.T, nested, tensor.to_sparse(), sparse.csr_array(tensor.numpy()), np.array([value], object)]

    def content(data):
        return b"".join(bytes_of(data))

    for first, again, other in zip(forms(1), forms(1), forms(2), strict=True):
        assert content(first) == content(again) != content(other)


SWITCHES_LATE = """
import os, pathlib, tempfile, gsbench

class Mine(gsbench.Rule):
    def step(self, w, state, oracle):
        {}
        return gsbench.Move(oracle.gradient(w, oracle.draw(2)), 1.0 if oracle.steps < 5 else factor)
"""


@pytest.mark.parametrize(
    "reading",
    [
        "factor = float(os.environ['K'])",
        "file = pathlib.Path('k.txt'); factor = float(file.read_text()); file.write_text(str(factor))",
        "factor = float(os.environ['K'])\n        with tempfile.TemporaryDirectory() as folder: "
        "file = pathlib.Path(folder, 'x'); file.write_text('x'); file.read_text()",
    ],
    ids=["one letter", "rewritten", "beside a temporary file"],
)
def test_a_late_input_is_followed_and_an_unchanged_one_costs_nothing(reading, monkeypatch):
    Path("late.py").write_text(SWITCHES_LATE.format(reading))
    study = recipe({"name": "late.py:Mine", "lr": 0.1}, problem=BOWL, budget={"steps": 9}, seeds=1)
    for factor in ("0.5", "0.25"):
        monkeypatch.setenv("K", factor)
        Path("k.txt").write_text(factor)
        assert curves(gsbench.run(study).runs) == curves(gsbench.run(study, out=f"fresh{factor}").runs)
        assert gsbench.run(study).computed == 0
