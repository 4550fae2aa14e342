"""Cuts a study into chunks: rectangles of settings and seeds that advance as one tensor.

The cut depends on the work alone, never on the machine or the number of workers, because a run's
rounding depends on its company.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from gsbench.core.digest import digest
from gsbench.planning.plan import largest_batch
from gsbench.planning.specs import OptimizerSpec, Task
from gsbench.results.target import Target

Item = TypeVar("Item")

# Lanes × the wider of dim and batch: small enough to stay in cache on a CPU.
_STEP_VALUES = {"cpu": 2**15, "cuda": 2**24}
_FULL_PASS_VALUES = {"cpu": 2**23, "cuda": 2**28}
_DATA_BYTES = {"cpu": 2**27, "cuda": 2**31}
_CURVE_POINTS = 2**20
_SETTINGS_TO_SHARE_A_BATCH = 64
# A lone lane with this much arithmetic in a step gains from every core.
_HEAVY_STEP = 2**25


@dataclass(frozen=True)
class Chunk:
    task: Task
    family: str
    settings: Sequence[OptimizerSpec]
    seeds: Sequence[int]
    ids: Sequence[Sequence[str]]
    """By setting and seed."""
    target: Target | None = None

    @property
    def runs(self) -> int:
        return len(self.settings) * len(self.seeds)

    @property
    def key(self) -> str:
        return digest(self.ids)

    @property
    def _step_work(self) -> int:
        size = self.settings[0].params["batch_size"]
        return int(self.task.shape.dim * (self.task.shape.size if size == "full" else size))

    @property
    def threads(self) -> int | None:
        """None is every core. Sums depend on the thread count, so it belongs to the chunk."""
        heavy = not self.task.shape.lanes or self._step_work >= _HEAVY_STEP
        return self.task.threads or (None if heavy else 1)

    @property
    def rough_seconds(self) -> float:
        """Good to a factor of a few: enough to tell whether starting workers will pay."""
        task, batch = self.task, self._step_work / self.task.shape.dim
        steps = task.budget / {"steps": 1, "epochs": batch / task.shape.size}.get(task.unit, batch)
        passes = min(steps, task.evaluations) * task.shape.size * task.shape.dim
        return steps * 5e-5 + self.runs * (2 * steps * self._step_work + passes) * 3e-11

    def part(self, settings: Sequence[int], seeds: Sequence[int]) -> "Chunk":
        return replace(
            self,
            settings=[self.settings[i] for i in settings],
            seeds=[self.seeds[j] for j in seeds],
            ids=[[self.ids[i][j] for j in seeds] for i in settings],
        )

    def halves(self) -> list["Chunk"]:
        settings, seeds = range(len(self.settings)), range(len(self.seeds))
        if len(seeds) > 1:
            return [self.part(settings, half) for half in _even(seeds, -(-len(seeds) // 2))]
        return [self.part(half, seeds) for half in _even(settings, -(-len(settings) // 2))]

    def without(self, finished: Collection[str]) -> list["Chunk"]:
        """Rectangles that cover what is missing. A chunk that was never begun stays whole."""
        by_missing_seeds: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for index, ids in enumerate(self.ids):
            by_missing_seeds[tuple(j for j, id_ in enumerate(ids) if id_ not in finished)].append(index)
        return [self.part(settings, seeds) for seeds, settings in by_missing_seeds.items() if seeds]


def _even(items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    count = -(-len(items) // max(1, most))
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]


def _structure(setting: OptimizerSpec) -> str:
    """What cannot differ between lanes: everything but the floats."""
    fixed = {key: value for key, value in setting.params.items() if not isinstance(value, float)}
    return digest([fixed, sorted(setting.params.keys() - {"lr", "normalized_lr"})])


def cut(whole: Chunk) -> Iterator[Chunk]:
    """`whole` holds the settings of one optimizer."""
    task, shape = whole.task, whole.task.shape
    shares_lanes = shape.lanes and not task.timed and whole.settings[0].component.load().lanes
    groups: dict[str, list[int]] = defaultdict(list)
    for index in sorted(range(len(whole.settings)), key=lambda i: (whole.settings[i].rate, whole.settings[i].key)):
        groups[_structure(whole.settings[index])].append(index)
    seeds = sorted(range(len(whole.seeds)), key=lambda j: whole.seeds[j])
    for members in groups.values():
        first = whole.settings[members[0]]
        batch = 1 if first.params["batch_size"] == "full" else first.params["batch_size"]
        lanes = min(
            max(_STEP_VALUES[task.device] // max(shape.dim, batch), 32 if shape.dim < 2**16 else 1),
            _FULL_PASS_VALUES[task.device] // largest_batch(first, shape),
            _CURVE_POINTS // task.evaluations,
        )
        lanes = max(1, lanes) if shares_lanes else 1
        most_seeds = _DATA_BYTES[task.device] // max(shape.bytes_per_seed, 8 * batch * shape.dim)
        for settings in _even(members, min(lanes, max(_SETTINGS_TO_SHARE_A_BATCH, lanes // len(seeds)))):
            for some in _even(seeds, min(lanes // len(settings), most_seeds)):
                yield whole.part(settings, some)
