"""The same network runs in gsbench and in a plain PyTorch loop, on the same weights and batches."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torchvision
from torch.nn.functional import cross_entropy

from gsbench.core.problem import Data, Placement
from gsbench.engine.oracle import CountingOracle
from gsbench.engine.training import Training
from gsbench.optimizers.coordinatewise import AdamW
from gsbench.optimizers.independent import IANSGD
from gsbench.problems.image_classification import ImageClassification
from gsbench.problems.language_model import TransformerLM

IAN = IANSGD(normalized_lr=0.2, clip=2, delta=0.1, batch_size=128, independent_batch_size=32)
CLIPPED_ADAMW = AdamW(lr=1e-3, weight_decay=0, grad_clip=1, batch_size=32)


class RandomImages(ImageClassification):
    def build(self, rng: np.random.Generator) -> Data:
        return Data(
            (rng.integers(256, size=(1024, 32, 32, 3), dtype=np.uint8), rng.integers(10, size=1024)), num_classes=10
        )


class RandomText(TransformerLM):
    def build(self, rng: np.random.Generator) -> Data:
        tokens = rng.integers(65, size=(1024, self.window + 1))
        return Data((tokens[:, :-1], tokens[:, 1:]), num_classes=65)


class Runs:
    """ResNets take IAN-SGD steps. The transformer, of 1.0M parameters, takes clipped AdamW steps."""

    def __init__(self, network: str, count: int, device: str, precision: str) -> None:
        self.network, self.device, self.bfloat16 = network, device, precision == "bfloat16"
        is_text = network == "transformer"
        problem = RandomText(layers=5) if is_text else RandomImages(network=network)
        self.instance = problem.instance(range(count), Placement(device, bfloat16=self.bfloat16, replay=True))
        self.training = Training(
            self.instance, [CLIPPED_ADAMW if is_text else IAN], self.instance.start(), ("steps", 1e9)
        )
        self.start = self.training.w.clone()
        self.step = torch.no_grad()(self.training.step)

    def plain(
        self, wrap: Callable[[Any], Any] = lambda loss: loss, bfloat16: bool | None = None, rounded_inputs: bool = False
    ) -> tuple[Callable[[], None], Callable[[], torch.Tensor]]:
        """The first seed's run: its step, and its weights as a lane. `wrap` may compile the loss."""
        model = self.instance.module(0)
        if self.network != "transformer":
            own, model = model, getattr(torchvision.models, self.network)(num_classes=10)
            model.to(self.device, memory_format=torch.channels_last).load_state_dict(own.state_dict())
        parameters, (inputs, targets) = list(model.parameters()), self.instance.splits[0]["train"].arrays
        inputs = self.instance.scorer.network.inputs(inputs, torch.float32)
        inputs = inputs.bfloat16().float() if rounded_inputs else inputs
        oracle = CountingOracle(self.instance, prefix="0")
        autocast = torch.autocast(self.device, torch.bfloat16, self.bfloat16 if bfloat16 is None else bfloat16)

        @wrap
        def loss(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
            with autocast:
                logits = model(x)
            return cross_entropy(logits.float().flatten(0, -2), y.flatten())

        def loss_on(stream: str, size: int) -> torch.Tensor:
            rows = oracle.stream(stream).take(size)[0]
            return loss(inputs[rows], targets[rows])

        def ian_step() -> None:
            other = torch.autograd.grad(loss_on("independent", 32), parameters)
            level = (torch.nn.utils.get_total_norm(other) + IAN.delta).clamp_min(IAN.clip)
            own = torch.autograd.grad(loss_on("main", 128), parameters)
            with torch.no_grad():
                torch._foreach_mul_(own, 0.2 / level**IAN.beta)
                torch._foreach_sub_(parameters, own)

        adamw = torch.optim.AdamW(parameters, lr=1e-3, weight_decay=0, fused=True)

        def adamw_step() -> None:
            adamw.zero_grad()
            loss_on("main", 32).backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1)
            adamw.step()

        step = adamw_step if self.network == "transformer" else ian_step
        return step, lambda: self.instance.layout.flatten(parameters).detach()

    def cosine(self, a: torch.Tensor, b: torch.Tensor) -> float:
        """Between the first seed's moves from its start to `a` and to `b`."""
        start = self.start.values[0, 0]
        return float(torch.cosine_similarity((a - start).double(), (b - start).double(), 0))

    def require_same_first_step(self, step: Callable[[], None], weights: Callable[[], torch.Tensor]) -> None:
        self.step(), step()
        if (cosine := self.cosine(self.training.w.values[0, 0], weights())) < (0.8 if self.bfloat16 else 0.999):
            raise AssertionError(f"{self.network}: the two first steps differ, with a cosine of {cosine:.3f}")

    def finished(self, step: Callable[[], object], count: int) -> Callable[[], None]:
        def steps() -> None:
            for _ in range(count):
                step()
            if self.device == "cuda":
                torch.cuda.synchronize()

        return steps
