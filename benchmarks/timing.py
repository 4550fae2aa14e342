"""Side-by-side timing on a noisy machine: contenders take turns, and each keeps its median."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

Row = dict[str, str]


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def side_by_side(works: dict[str, Callable[[], object]], repeats: int, warm_up: bool = True) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(repeats + warm_up):
        for name, work in works.items():
            times[name].append(seconds(work))
    return {name: statistics.median(values[warm_up:]) for name, values in times.items()}


def shown(time_taken: float) -> str:
    return f"{time_taken:.3g} s" if time_taken >= 1 else f"{1000 * time_taken:.3g} ms"


def ratio_row(work: str, peer: str, ours: float, theirs: float, target: float) -> Row:
    verdict = "met" if theirs / ours >= target else "missed"
    ratio = f"{theirs / ours:.3g}×"
    return {
        "work": work,
        "peer": peer,
        "gsbench": shown(ours),
        "theirs": shown(theirs),
        "result": ratio,
        "target": f"{target:g}×, {verdict}",
    }


def command(*arguments: object, out: str | None = None) -> None:
    """Runs gsbench as a user would, into a new results folder unless `out` names one."""
    with tempfile.TemporaryDirectory() as scratch:
        line = [sys.executable, "-m", "gsbench", *map(str, arguments), "--out", out or scratch]
        subprocess.run(line, check=True, capture_output=True)
