"""Time and memory as each size grows tenfold, through the command."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import yaml

from benchmarks import workload
from benchmarks.timing import Row, shown
from benchmarks.width import timed_run


def _watched(*arguments: str) -> tuple[float, float]:
    """Seconds, and the peak gigabytes of the command and its workers, shared pages counted once."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "gsbench", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(member.memory_full_info().pss for member in [process, *process.children(True)]))
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.25):
                raise AssertionError(f"gsbench {' '.join(arguments)} failed")
    return time.perf_counter() - began, peak / 1e9


def _series(title: str, sizes: list[Any], key: str) -> Row:
    times = []
    for size in sizes:
        given = {"dim": 100, "measurements": 1000, "batch_size": 50, "count": 10, "seeds": 4, "steps": 200}
        given[key] = size
        problem = {"name": "phase_retrieval", "dim": given["dim"], "measurements": given["measurements"]}
        rates = {"log": [1e-9, 1e-8], "count": given["count"]}
        optimizer = {"name": "clip_sgd", "lr": rates, "clip": 1, "batch_size": given["batch_size"]}
        times.append(timed_run(problem, optimizer, given["seeds"], given["steps"]))
    return {"work": f"{title}: {', '.join(map(str, sizes))}", "time": ", ".join(map(shown, times)), "memory": ""}


def measure() -> Iterator[Row]:
    _series("warm-up", [10], key="dim")
    yield _series("dim", [10, 100, 1000, 10_000], key="dim")
    yield _series("batch", [1, 10, 100, "full"], key="batch_size")
    yield _series("samples", [1000, 10_000, 100_000], key="measurements")
    yield _series("steps", [100, 1000, 10_000], key="steps")
    yield _series("settings on 4 seeds", [1, 25, 250, 2500], key="count")
    yield _series("seeds of 10 settings", [1, 10, 100, 1000], key="seeds")
    for seeds, settings in ((20, 500), (50, 1000)):
        with tempfile.TemporaryDirectory() as out:
            recipe = Path(out) / "grid.yaml"
            recipe.write_text(yaml.safe_dump(workload.recipe(seeds, settings) | {"metrics": None, "target": 20}))
            for arguments in (["run", str(recipe)], ["report"])[: 2 if seeds == 20 else 1]:
                taken, peak = _watched(*arguments, "--out", out)
                pages = "".join(f", page {page.stat().st_size / 1e6:.1f} MB" for page in Path(out).rglob("*.html"))
                work = f"`{arguments[0]}`, {seeds * settings:,} runs"
                yield {"work": work, "time": shown(taken), "memory": f"{peak:.2f} GB{pages}"}
