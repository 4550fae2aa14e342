"""Convolutional networks on labelled images."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from gsbench.core.problem import Data
from gsbench.core.randomness import generator
from gsbench.core.settings import Count, Share
from gsbench.problems.augmentation import flip_and_crop
from gsbench.problems.data.images import read_images
from gsbench.problems.network import NetworkProblem
from gsbench.problems.small_maps import trim_convolutions
from gsbench.problems.splits import held_out


def _small_cnn(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in [(3, 16), (16, 32), (32, 64)]:
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


class ImageClassification(NetworkProblem):
    """Cross-entropy of a ResNet or a small CNN, from Kaiming-uniform weights.

    `data` is cifar10, an .npz with train_x, train_y, test_x and test_y, or an image folder. `subset`
    keeps that many training images. `augmentation: flip_crop` mirrors and shifts them in training.
    Yang et al., TMLR 2025, arXiv:2410.14054, section 7.3.
    """

    network: Literal["resnet18", "resnet50", "small_cnn"] = "resnet18"
    data: Path = Path("cifar10")
    subset: Count | None = None
    validation: Share = 0.0
    image_size: Annotated[int, Field(ge=1, le=4096)] = 32
    augmentation: Literal["flip_crop"] | None = None

    @cached_property
    def _images(self) -> Data:
        splits = read_images(self.data, self.image_size)
        classes = 1 + max(int(labels.max()) for _, labels in splits.values())
        images, labels = splits["train"]
        if self.subset:
            kept = generator(0, "subset").permutation(len(labels))[: self.subset]
            images, labels = images[kept], labels[kept]
        train, validation = held_out((images, labels), self.validation)
        return Data(train, validation=validation, test=splits.get("test", ()), num_classes=classes)

    def build(self, rng: np.random.Generator) -> Data:
        return self._images

    def inputs(self, stored: Tensor, dtype: torch.dtype) -> Tensor:
        # Stored with the channels last, which is also the faster layout for the convolutions.
        return stored.to(dtype).div_(127.5).sub_(1).permute(0, 3, 1, 2)

    def augment_batch(self, inputs: Tensor) -> Tensor:
        return flip_and_crop(inputs) if self.augmentation else inputs

    def model(self, data: Data) -> nn.Module:
        if self.network == "small_cnn":
            network = _small_cnn(data.num_classes)
        else:
            from torchvision import models

            network = getattr(models, self.network)(num_classes=data.num_classes)
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
        return trim_convolutions(network).to(memory_format=torch.channels_last)
