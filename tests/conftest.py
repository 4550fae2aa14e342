import gc
import os
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

from gsbench.cli.main import commands
from gsbench.core.memory import tune_allocator

SHARED = Path(__file__).parents[2] / "shared"
DATA_DIR = Path(os.environ.get("GSBENCH_DATA_DIR", SHARED / "data")).resolve()

torch.set_num_threads(1)
# As the command does: torch's million objects make each collection slow.
gc.freeze()
gc.set_threshold(200_000)
tune_allocator()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


def _existing(path):
    if not path.exists():
        pytest.skip(f"needs {path.name}, which is not distributed with gsbench")
    return path


@pytest.fixture
def real_data():
    return lambda name: _existing(DATA_DIR / name)


@pytest.fixture
def reference_runs():
    return _existing(SHARED / "reference" / "trajectories.json")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Every test works offline in its own folder, with an empty cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GSBENCH_OFFLINE", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "cache" / "state"))
    monkeypatch.delenv("GSBENCH_DATA_DIR", raising=False)
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # Only a power cut could tell.


@pytest.fixture
def cli():
    def invoke(*arguments, code=0):
        result = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke
