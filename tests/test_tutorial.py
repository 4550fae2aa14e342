"""Follows the tutorial as it is printed, but with less tuning and fewer figures."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import ROOT

SHORTER = {
    "run": "--seeds 2",
    "compare": "--trials 4 --seeds 4 --set search.studies=2 --set search.seeds=1 --set budget.gradients=640",
    "report": "--format latex --format pdf --format reproduce --metric objective",
}


def test_from_an_optimizer_file_to_a_paper(cli):
    typeset = None
    for language, text in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL):
        if named := re.match(r"[#%] (\S+\.\w+)\n", text):
            Path(named[1]).write_text(text)
        elif language == "console":
            program, *arguments = command = shlex.split(text.removeprefix("$ "))
            if program == "gsbench":
                cli(*arguments, *SHORTER[arguments[0]].split())
            else:
                typeset = command
    assert all(name in Path("benchmark/table.tex").read_text() for name in ("SoftClip", "adamw", "quartic"))
    assert Path("benchmark/reproduce/plugins/soft_clip.py").read_text() == Path("soft_clip.py").read_text()
    if not shutil.which(typeset[0]):
        pytest.skip("the last step needs pdflatex")
    done = subprocess.run(typeset, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout, done.stdout
    assert "figure.pdf" in done.stdout, done.stdout
