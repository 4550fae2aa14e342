"""How far bfloat16 turns a ResNet's first step, with and without gsbench. It uses a GPU if there is one."""

from collections.abc import Iterator

import torch

from benchmarks.network_runs import Runs
from benchmarks.timing import Row
from gsbench.engine.devices import configured


def _row(network: str, device: str) -> Row:
    """Each cell is the cosine with the first step of a plain float32 loop."""
    ends = {}
    for name, precision in [("float32", "full"), ("bfloat16", "bfloat16")]:
        runs = Runs(network, 1, device, precision)
        step, weights = runs.plain()
        runs.step(), step()
        ends |= {f"gsbench, {name}": runs.training.w.values[0, 0], f"plain loop, {name}": weights()}
    step, weights = runs.plain(bfloat16=False, rounded_inputs=True)
    step()
    ends["plain float32 loop, inputs rounded to bfloat16"] = weights()
    reference = ends.pop("plain loop, float32")
    return {"network": network} | {name: f"{runs.cosine(end, reference):.3f}" for name, end in ends.items()}


def measure() -> Iterator[Row]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with configured(device, None, "full"):
        yield from (_row(network, device) for network in ("resnet18", "resnet50"))
