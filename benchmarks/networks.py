"""On the CPU: a ResNet's IAN-SGD step, and the norm and update alone, beside plain PyTorch."""

from collections.abc import Iterator

import torch
import torchvision

from benchmarks.network_runs import Runs
from benchmarks.timing import Row, ratio_row, side_by_side
from gsbench.engine.devices import configured
from gsbench.optim import ClippedSGD


def _step_row(precision: str, target: float) -> Row:
    with configured("cpu", None, "full"):
        runs = Runs("resnet18", 1, "cpu", precision)
        plain_step, weights = runs.plain(bfloat16=False)
        runs.require_same_first_step(plain_step, weights)
        times = side_by_side({"ours": runs.step, "theirs": plain_step}, 9)
    work = f"ResNet-18 IAN-SGD step, {'float32' if precision == 'full' else precision}"
    return ratio_row(work, "plain PyTorch loop, float32", times["ours"], times["theirs"], target)


def _update_row() -> Row:
    models = [torchvision.models.resnet18(num_classes=10) for _ in range(2)]
    models[1].load_state_dict(models[0].state_dict())
    own, other = (list(model.parameters()) for model in models)
    for mine, theirs in zip(own, other, strict=True):
        mine.grad = torch.randn_like(mine)
        theirs.grad = mine.grad.clone()
    ours, plain = ClippedSGD(own, lr=0.1, clip=1, delta=1e-6), torch.optim.SGD(other, lr=0.1)

    def plain_step() -> None:
        torch.nn.utils.clip_grad_norm_(other, 1)
        plain.step()

    ours.step(), plain_step()
    torch.testing.assert_close(own, other)
    times = side_by_side({"ours": ours.step, "theirs": plain_step}, 101)
    return ratio_row("norm and update, 11M parameters", "clip_grad_norm_ + SGD.step", times["ours"], times["theirs"], 2)


def measure() -> Iterator[Row]:
    yield _step_row("full", 1.5)
    yield _step_row("bfloat16", 2)
    yield _update_row()
