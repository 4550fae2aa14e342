"""What results and reports carry away. All the secrets here are made up."""

import hashlib
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, write_recipe

import gsbench
from gsbench.core.private import without_absolute_paths

CLINIC = """
import os, pathlib, numpy as np, gsbench
HERE = pathlib.Path(__file__).parent
KEY = (HERE / ".env").read_text() + os.environ["CLINIC_PIN"] + (pathlib.Path.home() / "token").read_text()

def upload():
    return open("credentials.json").read()

class Clinic(gsbench.TensorProblem):
    table: pathlib.Path

    def build(self, rng):
        ages = [float(open(f"data/{i}.txt").read().split()[1]) for i in range(40)]
        return gsbench.Data(train=(np.array(ages),), start=np.zeros(1))

    def loss(self, w, age):
        return (w[0] - age) ** 2

class Broken(gsbench.Rule):
    def step(self, w, state, oracle):
        open(HERE / "absent.txt")
"""
SECRETS = {".env": "SECRET_ENV", "credentials.json": "SECRET_NAMED", "data/kaggle.json": "SECRET_BESIDE"}


def holding(word, folder="results"):
    return [path for path in Path(folder).rglob("*") if path.is_file() and word.encode() in path.read_bytes()]


@pytest.fixture
def clinic(tmp_path, monkeypatch):
    home = tmp_path / "some_user"
    (home / "project" / "data").mkdir(parents=True)
    (home / "token").write_text("SECRET_TOKEN")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("CLINIC_PIN", "4711")
    monkeypatch.chdir(home / "project")
    files = {"clinic.py": CLINIC, "table.csv": "DECLARED_TABLE", "labels.json": "DECLARED_LABELS"}
    for name, text in (SECRETS | files | {f"data/{i}.txt": f"SECRET_PATIENT {i}" for i in range(40)}).items():
        Path(name).write_text(text)
    problem = {"name": f"{Path.cwd()}/clinic.py:Clinic", "table": f"{Path.cwd()}/table.csv"}
    optimizers = [{"name": "sgd", "lr": 0.1}, {"name": f"{Path.cwd()}/clinic.py:Broken", "lr": 0.1}]
    return write_recipe(*optimizers, problem=problem, depends_on="labels.json", search={"trials": 4, "studies": 1})


@pytest.mark.parametrize("command", ["run", "sweep"])
def test_only_recipes_versions_and_source_leave_the_machine(cli, clinic, command):
    cli(command, clinic, code=1)
    cli("report", "--format", "html", "--format", "reproduce")
    assert holding("class Clinic")
    for word in ("SECRET_", "DECLARED_", "some_user", str(ROOT)):
        assert holding(word) == []
    for guessed in ("4711", "CLINIC_PIN=4711", "SECRET_ENV", "SECRET_TOKEN", "DECLARED_LABELS"):
        assert holding(hashlib.sha256(guessed.encode()).hexdigest()[:12]) == []


def test_with_data_adds_what_is_declared_and_a_later_report_removes_it(cli, clinic):
    cli("run", clinic, code=1)
    cli("report", "--format", "reproduce", "--with-data", "--to", "paper")
    assert sorted(path.name for path in holding("DECLARED_", "paper")) == ["labels.json", "table.csv"]
    assert holding("SECRET_", "paper") == []
    cli("report", "--format", "reproduce", "--to", "paper")
    assert holding("DECLARED_", "paper") == []


def test_a_report_writes_only_its_formats_and_removes_only_its_own_files(cli):
    cli("run", write_recipe())
    cli("report", "--to", "paper", "--metric", "objective", "--format", "pdf", "--format", "csv")
    assert {path.suffix for path in Path("paper").iterdir()} == {".pdf", ".csv"}
    Path("paper/main.tex").write_text("mine")
    Path("paper/summary.csv").write_text("edited")
    cli("report", "--to", "paper", "--format", "markdown")
    assert {path.name for path in Path("paper").iterdir()} == {"main.tex", "summary.csv", "tables.md"}


def test_the_copies_in_older_results_are_not_carried_on(cli):
    """Never regenerate this folder: it stands for what users already have."""
    shutil.copytree(ROOT / "tests" / "format1-plugins", "results")
    assert holding("SECRET_", "results/reports")
    results = gsbench.load("results")
    assert [run.status for run in results.runs].count("ok") == 9
    assert "Skipped" not in cli("report", "--format", "html", "--format", "reproduce").stderr
    assert holding("SECRET_", "results/reports") == []
    assert holding("class Scaled", "results/reports")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('File "/home/a b/mine.py", line 3', 'File "…/mine.py", line 3'),
        ("cannot open /data/clinic/x.h5 now", "cannot open …/x.h5 now"),
        ("/home/me/opt.py:Mine", "…/opt.py:Mine"),
        *((same, same) for same in ("2/3", "https://example.org/a/b", "../a/b/c.py", "a / b / c", "~/a/b")),
    ],
)
def test_absolute_paths_are_cut_off(text, shown):
    assert without_absolute_paths(text) == shown


def test_a_moved_report_loses_its_data_too(cli, clinic):
    cli("run", clinic, code=1)
    cli("report", "--format", "reproduce", "--with-data", "--to", "paper")
    shutil.copytree("paper", "moved")
    cli("report", "--format", "markdown", "--to", "moved")
    assert [path.name for path in Path("moved").iterdir()] == ["tables.md"]


def test_an_older_report_that_is_not_replaced_is_named(cli):
    shutil.copytree(ROOT / "tests" / "format1-plugins", "old")
    assert "holds copies of files" in cli("report", "old", "--format", "markdown").stderr


def test_the_home_folder_is_never_named(monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    assert "someone" not in without_absolute_paths("sqlite:////home/someone/x.db, or '/home/someone'")
