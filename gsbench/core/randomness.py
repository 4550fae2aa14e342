"""The global random generators of torch, NumPy and Python, which users' code draws from."""

import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def seed_of(*keys: object) -> int:
    return zlib.crc32(" ".join(map(str, keys)).encode())


def generators(device: str) -> list[torch.Generator]:
    """The default generators that work on `device` draws from."""
    if not device.startswith("cuda"):
        return [torch.default_generator]
    torch.cuda.init()
    index = torch.device(device).index
    return [
        torch.default_generator,
        torch.cuda.default_generators[torch.cuda.current_device() if index is None else index],
    ]


def seed_all(seed: int, device: str) -> None:
    for generator in generators(device):
        generator.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


def random_state(device: str) -> tuple[Any, ...]:
    """As plain values, which `==` compares and a checkpoint can hold."""
    kind, key, *rest = np.random.get_state()
    own = [generator.get_state().numpy().tobytes() for generator in generators(device)]
    return own, (kind, np.asarray(key).tobytes(), *rest), random.getstate()


def set_random_state(state: tuple[Any, ...], device: str) -> None:
    own, (kind, key, place, has_gauss, gauss), python = state
    for generator, content in zip(generators(device), own, strict=True):
        generator.set_state(torch.frombuffer(bytearray(content), dtype=torch.uint8))
    np.random.set_state((kind, np.frombuffer(key, np.uint32), place, has_gauss, gauss))
    random.setstate(python)


@contextmanager
def forked(device: str) -> Iterator[None]:
    """Leaves the generators as they were."""
    before = random_state(device)
    try:
        yield
    finally:
        set_random_state(before, device)


@contextmanager
def seeded(seed: int, device: str) -> Iterator[None]:
    with forked(device):
        seed_all(seed, device)
        yield
