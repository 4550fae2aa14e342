"""A report that is moved away from everything it came from gives the same result."""

import html
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import CLIPPED, ROOT, strict_json, write_recipe
from hypothesis import given, settings
from hypothesis import strategies as st

import gsbench
from gsbench.core.recipe_text import recipe_text
from gsbench.recipe.document import Origin, parse

SGD = {"name": "sgd", "lr": 1e-4, "batch_size": 8}
DECLARED = ["factor.txt", "my code/own.txt"]
PLUGIN = """
import torch
from pathlib import Path
from constants import SHRINK

SHRINK *= float(Path("factor.txt").read_text()) * float(Path(__file__).with_name("own.txt").read_text())

class Shrunk(torch.optim.SGD):
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter.grad.mul_(SHRINK)
        super().step()
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's folder, with a plug-in, its helper and a table. Calling it moves the report and deletes the rest."""
    (home := tmp_path / "project" / "my code").mkdir(parents=True)
    monkeypatch.chdir(home.parent)
    (home / "shrunk.py").write_text(PLUGIN)
    (home / "constants.py").write_text("SHRINK = 0.5\n")
    (home / "own.txt").write_text("0.9")
    Path("factor.txt").write_text("0.8")
    Path("table.csv").write_text("a,b,y\n" + "".join(f"{i % 7},{i % 5},{i % 7 - i % 5 + i % 2}\n" for i in range(40)))

    def move_report():
        (report,) = Path("results/reports").iterdir()
        moved = shutil.move(report, tmp_path / "it's moved")
        monkeypatch.chdir(moved)
        shutil.rmtree(home.parent)

    return move_report


def script(*arguments, code=0):
    """Runs the real script, from another folder, with a `gsbench` that is this checkout."""
    (tools := Path("../tools").resolve()).mkdir(exist_ok=True)
    (tools / "gsbench").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m gsbench "$@"\n')
    (tools / "gsbench").chmod(0o755)
    environment = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    command = [Path("reproduce.sh").resolve(), *arguments]
    done = subprocess.run(command, cwd=tools, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stderr
    return done.stderr if code else done.stdout


def test_a_comparison_with_a_plugin_and_a_table(cli, project):
    problem = {"name": "quartic_regression", "data": "table.csv", "target": "y"}
    names = ["./my code/shrunk.py:Shrunk", "clip_sgd"]
    arguments = [
        "--recipe",
        write_recipe(problem=problem, depends_on=DECLARED),
        "--trials",
        6,
        "--seeds",
        6,
        "--target",
        1,
        "--json",
    ]
    first = strict_json(cli("compare", *names, *arguments).stdout)
    Path("my code/constants.py").write_text("SHRINK = 0.0\n")  # The report must hold the code that ran.
    cli("report", "--format", "reproduce", "--with-data")
    project()
    assert "torch==" in Path("reproduce/requirements.txt").read_text()
    assert not any(re.search(r"\.\./|project", path.read_text()) for path in Path().rglob("*.yaml"))
    again = strict_json(script("--json"))
    assert first["comparisons"]
    assert again["comparisons"] == first["comparisons"]
    assert [run["curve"] for run in again["runs"]] == [run["curve"] for run in first["runs"]]


def test_a_comparison_of_stored_runs_of_a_module(cli, project, monkeypatch):
    monkeypatch.syspath_prepend("my code")
    cli("run", write_recipe({"name": "shrunk.Shrunk", "lr": 1e-3}, CLIPPED, SGD, seeds=8))
    stored = gsbench.compare("Shrunk", "sgd", results="results", target=30)
    gsbench.report(stored, formats="reproduce")
    project()

    lacking = re.findall(r"This report lacks (.*), which a plug-in read", script(code=2))
    assert sorted(lacking) == ["reproduce/plugins/factor.txt", "reproduce/plugins/my code/own.txt"]
    for name, text in zip(sorted(lacking), ("0.8", "0.9"), strict=True):
        Path(name).write_text(text)
    (again,) = strict_json(script("--out", "elsewhere", "--json"))["comparisons"]
    assert again["sentence"] == stored.verdicts().sentence[0]


def from_the_page(pattern):
    return [html.unescape(text) for text in re.findall(pattern, Path("report.html").read_text(), re.DOTALL)]


@pytest.mark.parametrize(
    "command",
    [
        "run recipe.yaml --set optimizers.sgd.lr=2e-4 --seeds 4",
        "sweep recipe.yaml --trials 6",
        "probe recipe.yaml --optimizer sgd --points 12",
        "compare sgd clip_sgd --no-tune --cost samples --recipe recipe.yaml --recipe other.yaml",
    ],
)
def test_what_a_page_prints_runs_without_its_folder(cli, project, command):
    write_recipe(CLIPPED, SGD | {"lr": 1e-3}, target=30)
    write_recipe(CLIPPED, SGD, path="other.yaml", target=30, budget={"steps": 20})
    first = cli(*command.split()).stdout
    cli("report", "--format", "html")
    project()
    Path("reproduce").mkdir()
    names = from_the_page('<code class="file">(.*?)</code>')
    for name, text in zip(names, from_the_page('<pre class="recipe">(.*?)</pre>'), strict=True):
        Path(name).write_text(text)
    (printed,) = from_the_page('<pre class="command">(.*?)</pre>')
    assert cli(*shlex.split(printed)[1:]).stdout == first
    cli("run", *names)


def test_a_report_of_the_first_format_gets_its_commands(cli):
    cli("report", ROOT / "tests" / "format1", "--format", "html", "--format", "reproduce", "--to", ".")
    lines = from_the_page('<pre class="command">(.*?)</pre>')[0].strip().splitlines()
    assert sorted(line.split()[1] for line in lines) == ["probe", "run", "sweep"]
    for line in lines:
        cli(*shlex.split(line)[1:], "--dry-run")


def test_changed_data_is_not_passed_off_as_the_original(cli, project):
    cli("run", write_recipe(problem={"name": "quartic_regression", "data": "table.csv", "target": "y"}))
    Path("table.csv").write_text("a,y\n1,2\n")
    assert (
        "table.csv has moved or changed" in cli("report", "--format", "reproduce", "--with-data", "--to", "out").stderr
    )
    assert not Path("out/reproduce/data").exists()


def test_a_manifest_cannot_write_outside_the_report(cli):
    cli("run", write_recipe())
    (manifest,) = Path("results/experiments").iterdir()
    manifest.write_text(manifest.read_text().replace('"recipe.yaml":', '"../../x.yaml":'))
    assert "stays in its folder" in cli("report", "--to", "out", code=2).stderr
    assert not Path("x.yaml").exists()


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.text(st.characters(categories=["L", "N", "P", "S"]) | st.just(" ")) | st.sampled_from(["null", "~", "no", "<<"])
)
def test_any_label_reads_back_as_written(label):
    recipe = {"description": label, "optimizers": [{"label": label, "lr": "1e-3", "clip": None}]}
    assert parse(recipe_text(recipe), Origin("", Path())) == recipe
