"""Divides a machine's cores and GPUs among the Dask workers on it, and a worker's among its jobs."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Offer:
    """What a worker may use. Under a batch system, workers on one machine may each be confined to their own."""

    threads: int
    cores: int
    core_ids: frozenset[int]
    gpu_ids: str | None


@dataclass(frozen=True)
class WorkerShare:
    cores: int
    gpus: tuple[int, ...]


def share_of(address: str, offers: Mapping[str, Offer], gpus: int) -> WorkerShare:
    """One worker's part of its machine.

    Args:
        address: The worker.
        offers: Those of every worker on the machine, by address.
        gpus: How many GPUs it sees.
    """
    own = offers[address]
    wanted = sum(offer.threads for offer in offers.values() if offer.core_ids == own.core_ids)
    cores = max(1, min(own.threads, own.threads * own.cores // wanted))
    rivals = sorted(other for other, offer in offers.items() if offer.gpu_ids == own.gpu_ids)
    first = rivals.index(address) % max(1, gpus)
    return WorkerShare(cores, tuple(range(first, gpus, len(rivals))))


class Claims:
    """Makes a worker's jobs wait until its share has room for them."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._taken = Counter[str]()

    @contextmanager
    def taking(self, rooms: Mapping[str, int], size: int, seconds: float) -> Iterator[str | None]:
        """Holds `size` units of the first device that has them free, or all of one that has fewer in all.

        Args:
            rooms: How many units each device has.
            size: How many the job needs.
            seconds: How long to wait for them. After that it holds nothing, and gives None.
        """

        def free_device() -> str:
            return next((name for name, room in rooms.items() if self._taken[name] <= max(0, room - size)), "")

        with self._changed:
            device = self._changed.wait_for(free_device, seconds)
            if device:
                self._taken[device] += size
        if not device:
            yield None
            return
        try:
            yield device
        finally:
            with self._changed:
                self._taken[device] -= size
                self._changed.notify_all()
