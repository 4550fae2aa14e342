"""Cuts a study into chunks: rectangles of settings and seeds that advance as one tensor.

The cut depends on the work alone, never on the machine or the number of workers, because a run's
rounding depends on its company.

A step on a few small runs costs little more than its Python. So chunks that differ only in their seeds and floats, as
those of a method's studies do, are stacked: they lie below one another in one tensor, and take their steps together.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gsbench.core.cost_model import SECONDS_PER_STEP
from gsbench.core.digest import digest
from gsbench.engine.pruner import Pruner
from gsbench.optimizers.external import TorchOptimizer
from gsbench.recipe.plan import largest_batch
from gsbench.recipe.specs import OptimizerSpec, RunSetup
from gsbench.results.record import Target

# Lanes × the wider of dim and batch: small enough to stay in cache on a CPU.
_STEP_VALUES = {"cpu": 2**15, "cuda": 2**24}
# Fuller steps cost less for each lane, but fill fewer cores. So chunks grow only in a grid that still gives this many.
_FEWEST_GROWN_CHUNKS, _MOST_GROWTH = 8, 4
_FULL_PASS_VALUES = {"cpu": 2**23, "cuda": 2**28}
_DATA_BYTES = {"cpu": 2**27, "cuda": 2**31}
_CURVE_POINTS = 2**20
# Each seed gathers its own batch, so a chunk has many settings before it has many seeds.
_SETTINGS_TO_SHARE_A_BATCH, _FEW_SEEDS = 64, 4
# Most lanes of a race leave early, so a stack of races may start this much larger.
_RACE_ALLOWANCE = 6
# A stack makes no checkpoints, so it must be short.
_STACK_SECONDS = 30
# A lane gains from every core when a step's arithmetic takes this long, and dwarfs its Python.
_HEAVY_SECONDS, _HEAVY_OVER_OVERHEAD = 2e-3, 20
# On a CPU, lanes that each have a module or an optimizer object share little, and more chunks fill more cores.
_MODULE_SECONDS, _OBJECTS = 5e-3, 8
_SECONDS_PER_OBJECT = 1.5e-4
# On a GPU each module has its weights several times over, and its activations in two memory pools.
_MODULES_ON_A_GPU, _MODULE_BYTES = 16, 2**35
_BYTES_PER_WEIGHT, _BYTES_PER_ACTIVATION = 48, 12


@dataclass(frozen=True)
class Chunk:
    setup: RunSetup
    family: str
    settings: Sequence[OptimizerSpec]
    seeds: Sequence[int]
    ids: Sequence[Sequence[str]]
    """By setting and seed."""
    target: Target | None = None
    pruner: Pruner | None = None
    below: Sequence[Chunk] = ()
    """The chunks that are stacked below this one."""
    first_failure: str = ""
    """Set on a GPU's second try, which neither replays nor insists on deterministic kernels."""

    @property
    def blocks(self) -> list[Chunk]:
        """The stacked chunks, each by itself."""
        return [replace(self, below=()), *self.below] if self.below else [self]

    @property
    def runs(self) -> int:
        return len(self.settings) * len(self.seeds) + sum(chunk.runs for chunk in self.below)

    @property
    def key(self) -> str:
        return digest(self.ids)

    @property
    def has_plugins(self) -> bool:
        return bool(self.setup.plugins(self.settings[0]).members)

    @property
    def has_only_own_rules(self) -> bool:
        """Whether neither a plug-in nor a torch.optim class takes part, in a group or the warm start either."""
        settings = filter(None, (self.settings[0], self.setup.warm_start))
        classes = [class_ref.load() for setting in settings for class_ref in setting.class_refs]
        return not self.has_plugins and not any(issubclass(cls, TorchOptimizer) for cls in classes)

    @property
    def threads(self) -> int | None:
        """None is every core. Sums depend on the thread count, so it belongs to the chunk."""
        cost_model = self.setup.info.cost_model
        heavy = (
            cost_model.arithmetic(_batch(self.setup, self.settings[0]))
            >= _HEAVY_SECONDS + _HEAVY_OVER_OVERHEAD * cost_model.overhead
        )
        return self.setup.threads or (None if heavy else 1)

    @property
    def rough_seconds(self) -> float:
        """On one core, and good to a factor of a few: enough to tell whether starting workers will pay."""
        batch = _batch(self.setup, self.settings[0])
        objects = len(self.settings) if _is_torch_class(self.settings[0]) else 0
        shared = self.setup.steps_at(batch) * (SECONDS_PER_STEP + objects * _SECONDS_PER_OBJECT)
        return shared + self.runs * self.setup.rough_seconds(batch)

    def may_run_beside(self, other: Chunk) -> bool:
        """On a GPU, chunks of a small problem take turns. What a plug-in reads is watched for one chunk at a time."""
        setup = self.setup
        small = setup.device == "cuda" and not setup.timed and not setup.info.cost_model.overhead
        is_first_try = not (self.first_failure or other.first_failure)
        return small and is_first_try and setup == other.setup and not self.has_plugins and not other.has_plugins

    def part(self, settings: Sequence[int], seeds: Sequence[int]) -> Chunk:
        return replace(
            self,
            below=(),
            settings=[self.settings[i] for i in settings],
            seeds=[self.seeds[j] for j in seeds],
            ids=[[self.ids[i][j] for j in seeds] for i in settings],
            # A pruner judges a setting on all its seeds.
            pruner=self.pruner if len(seeds) == len(self.seeds) else None,
        )

    def singles(self) -> list[Chunk]:
        return [self.part([i], [j]) for j in range(len(self.seeds)) for i in range(len(self.settings))]

    def halves(self) -> list[Chunk]:
        settings = range(len(self.settings))
        seeds = range(len(self.seeds))
        if len(seeds) > 1 and not (self.pruner and len(settings) > 1):
            return [self.part(settings, half) for half in _even(seeds, -(-len(seeds) // 2))]
        return [self.part(half, seeds) for half in _even(settings, -(-len(settings) // 2))]

    def without(self, finished: Collection[str]) -> list[Chunk]:
        """Rectangles that cover what is missing. A chunk that was never begun stays whole."""
        by_missing_seeds: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for index, ids in enumerate(self.ids):
            by_missing_seeds[tuple(j for j, id_ in enumerate(ids) if id_ not in finished)].append(index)
        return [self.part(settings, seeds) for seeds, settings in by_missing_seeds.items() if seeds]


def _even[Item](items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    count = -(-len(items) // max(1, most))
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]


def _batch(setup: RunSetup, setting: OptimizerSpec) -> int:
    return setup.samples_in(setting.params["batch_size"])


def _is_torch_class(setting: OptimizerSpec) -> bool:
    return issubclass(setting.class_ref.load(), TorchOptimizer)


def _without_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_floats(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_floats(item) for item in value]
    return "float" if isinstance(value, float) else value


def _structure(setting: OptimizerSpec) -> str:
    """What cannot differ between lanes: the groups, all that is no float, and the schedule of a torch.optim class."""
    params = {key: value for key, value in setting.params.items() if key not in ("lr", "normalized_lr")}
    schedule = params.get("schedule")
    shared_schedule = schedule and (setting.others or _is_torch_class(setting)) and schedule
    return digest([_without_floats(params), params.get("groups"), shared_schedule or None])


def _most_lanes(setup: RunSetup, setting: OptimizerSpec, runs: int = 0) -> int:
    """`runs` are all that are to be cut."""
    info = setup.info
    cost_model = setup.info.cost_model
    batch = _batch(setup, setting)
    if setup.timed or not setting.class_ref.load().lanes:
        return 1
    if cost_model.overhead and setup.device == "cpu":
        return int(_MODULE_SECONDS / cost_model.seconds(batch))
    if cost_model.overhead:
        needed = _BYTES_PER_WEIGHT * info.dim + _BYTES_PER_ACTIVATION * cost_model.activations * batch
        return min(_MODULES_ON_A_GPU, _MODULE_BYTES // needed)
    drawn = 1 if setting.params["batch_size"] == "full" else batch
    in_cache = _STEP_VALUES[setup.device] // max(info.dim, drawn)
    grown = min(_MOST_GROWTH * in_cache, runs // _FEWEST_GROWN_CHUNKS) if setup.device == "cpu" else 0
    return min(
        max(in_cache, grown, 32 if info.dim < 2**16 else 1),
        _FULL_PASS_VALUES[setup.device] // (largest_batch(setting, info) * max(1, cost_model.activations)),
        _CURVE_POINTS // len(setup.marks),
    )


def _most_seeds(setup: RunSetup, setting: OptimizerSpec) -> int:
    info = setup.info
    gathers_batches = setting.params["batch_size"] != "full" and not info.cost_model.overhead
    batch_bytes = 8 * _batch(setup, setting) * info.cost_model.work if gathers_batches else 0
    return _DATA_BYTES[setup.device] // max(info.bytes_per_seed, batch_bytes, 1)


def cut(whole: Chunk) -> Iterator[Chunk]:
    """`whole` holds the settings of one optimizer."""
    setup, info = whole.setup, whole.setup.info
    groups: dict[str, list[int]] = defaultdict(list)
    for index in sorted(range(len(whole.settings)), key=lambda i: (whole.settings[i].rate, whole.settings[i].key)):
        groups[_structure(whole.settings[index])].append(index)
    seeds = sorted(range(len(whole.seeds)), key=lambda j: whole.seeds[j])
    for members in groups.values():
        first = whole.settings[members[0]]
        lanes = max(1, _most_lanes(setup, first, len(members) * len(seeds)))
        most_seeds = _most_seeds(setup, first)
        most_settings = min(lanes, max(_SETTINGS_TO_SHARE_A_BATCH, lanes // min(len(seeds), _FEW_SEEDS)))
        if _is_torch_class(first) and not info.cost_model.overhead:
            most_settings = min(most_settings, _OBJECTS)
        if whole.pruner and first.class_ref.load().lanes:
            yield from (
                whole.part(settings, seeds) for settings in _even(members, min(most_settings, lanes // len(seeds)))
            )
            continue
        for settings in _even(members, most_settings):
            for some in _even(seeds, min(lanes // len(settings), most_seeds)):
                yield whole.part(settings, some)


def _stack_key(chunk: Chunk) -> tuple[Any, ...] | None:
    """What stacked chunks must share. None if this one has to run by itself."""
    setup, first = chunk.setup, chunk.settings[0]
    shares_operations = first.class_ref.load().lanes and not _is_torch_class(first) and not first.others
    if not shares_operations or setup.timed or setup.info.cost_model.overhead or chunk.threads != 1:
        return None
    return chunk.family, _structure(first), len(chunk.seeds), chunk.pruner is None


def _fits(blocks: Sequence[Chunk]) -> bool:
    first = blocks[0]
    setup = first.setup
    seeds = len(blocks) * len(first.seeds)
    lanes = seeds * max(len(block.settings) for block in blocks)
    return (
        lanes <= _most_lanes(setup, first.settings[0]) * (_RACE_ALLOWANCE if first.pruner else 1)
        and seeds <= _most_seeds(setup, first.settings[0])
        and replace(first, below=blocks[1:]).rough_seconds <= _STACK_SECONDS
    )


def stacked(chunks: Sequence[Chunk]) -> list[Chunk]:
    """The same runs, with chunks stacked wherever they can be."""
    stacks: list[list[Chunk]] = []
    latest: dict[tuple[Any, ...] | None, list[Chunk]] = {}
    for chunk in chunks:
        key = _stack_key(chunk)
        if key is not None and key in latest and _fits([*latest[key], chunk]):
            latest[key].append(chunk)
        else:
            latest[key] = [chunk]
            stacks.append(latest[key])
    joined = [replace(first, below=others) for first, *others in stacks]
    if any(chunk.below for chunk in joined):  # They are few and uneven, so the longest should not start last.
        joined.sort(key=lambda chunk: chunk.rough_seconds, reverse=True)
    return joined
