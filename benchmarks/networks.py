"""A ResNet's IAN-SGD step, and the norm and update alone, beside plain PyTorch."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
import torchvision
from torch.nn.functional import cross_entropy

from benchmarks.timing import Row, ratio_row, side_by_side
from gsbench.core.problem import Data, Placement
from gsbench.core.streams import Stream
from gsbench.engine.machine import configured
from gsbench.engine.training import Training
from gsbench.optim import ClippedSGD
from gsbench.optimizers.independent import IANSGD
from gsbench.problems.image_classification import ImageClassification

RULE = IANSGD(normalized_lr=0.2, clip=2, delta=0.1, batch_size=128, independent_batch_size=32)


class RandomImages(ImageClassification):
    def build(self, rng: np.random.Generator) -> Data:
        return Data((rng.integers(256, size=(1024, 32, 32, 3), dtype=np.uint8), rng.integers(10, size=1024)), truth=10)


def _finished(device: str, step: Callable[[], object], count: int) -> Callable[[], None]:
    def steps() -> None:
        for _ in range(count):
            step()
        if device == "cuda":
            torch.cuda.synchronize()

    return steps


def _step_row(network: str, device: str, precision: str, target: float) -> Row:
    problem = RandomImages(network=network)
    instance = problem.instance([0], Placement(device, bfloat16=precision == "bfloat16"))
    training = Training(instance, [RULE], instance.start(), ("steps", 10**6))
    model = getattr(torchvision.models, network)(num_classes=10).to(device)
    parameters = list(model.parameters())
    with torch.no_grad():
        torch._foreach_copy_(parameters, training.w.parts)
    images, labels = (torch.from_numpy(array).to(device) for array in problem.data_for(0).train)
    images = (images.permute(0, 3, 1, 2) / 127.5 - 1).contiguous()
    streams = [Stream([0], f"0/{name}", lambda rngs: instance.draws(rngs, False)) for name in ("main", "independent")]

    def plain_step() -> None:
        batches = (stream.take(size)[0] for stream, size in zip(streams, (128, 32), strict=True))
        own, other = (
            torch.autograd.grad(cross_entropy(model(images[rows]), labels[rows]), parameters) for rows in batches
        )
        level = max(float(torch.nn.utils.get_total_norm(other)) + RULE.delta, RULE.clip)
        with torch.no_grad():
            torch._foreach_add_(parameters, own, alpha=-0.2 / level**RULE.beta)

    with configured(device, None, "full"):
        our_step, start = torch.no_grad()(training.step), training.w.clone()
        our_step(), plain_step()
        ours, theirs = training.w - start, type(start)([p.detach() for p in parameters]) - start
        agreement = float(ours.dot(theirs) / ours.norm() / theirs.norm())
        if agreement < (0.999 if precision == "full" else 0.8):
            raise AssertionError(f"the two first steps differ: their cosine is {agreement:.3f}")
        count = 20 if device == "cuda" else 2
        times = side_by_side(
            {"ours": _finished(device, our_step, count), "theirs": _finished(device, plain_step, count)}, 9
        )
    work = f"{network} IAN-SGD step, {device}, {'float32' if precision == 'full' else precision}"
    return ratio_row(work, "plain PyTorch loop, float32", times["ours"] / count, times["theirs"] / count, target)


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
    yield _step_row("resnet18", "cpu", "full", 1.5)
    yield _step_row("resnet18", "cpu", "bfloat16", 2)
    yield _update_row()
    for network in ("resnet18", "resnet50") if torch.cuda.is_available() else ():
        yield _step_row(network, "cuda", "full", 3)
