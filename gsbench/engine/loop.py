"""The one training loop, for every optimizer, problem and device."""

import math
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch

from gsbench.core import queues
from gsbench.core.fingerprint import fingerprint
from gsbench.core.problem import Instance
from gsbench.core.randomness import forked, random_state, seed_all, seed_of, set_random_state
from gsbench.core.rule import Rule
from gsbench.engine.checkpoint import Checkpoint
from gsbench.engine.chunks import Chunk
from gsbench.engine.graphed_steps import GraphedSteps
from gsbench.engine.recorder import Outcome, Recorder
from gsbench.engine.steppers.assembly import classes_of
from gsbench.engine.steppers.stepper import Isolation, NeedsIsolation
from gsbench.engine.training import Snapshot, Training, build_rules, starting_point
from gsbench.plugins.loader import user_traceback
from gsbench.problems.instances.stacked import ClosedFormInstance
from gsbench.recipe.problems import build_problem
from gsbench.results.record import StepCost

# Told the share of the budget that is spent, and the seconds that all of it should take.
Observer = Callable[[float, float], None]

_SECONDS_BETWEEN_REPORTS = 0.2


class _Forecast:
    """Times the loop from its first step on, since that one may spend seconds on imports."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._began = math.inf
        self._reported = math.inf
        self._first = 0.0

    def tell(self, progress: float) -> None:
        now = time.monotonic()
        if self._began == math.inf:
            self._began, self._reported, self._first = now, now, progress
        elif now - self._reported > _SECONDS_BETWEEN_REPORTS:
            self._observer(min(progress, 1), (now - self._began) / max(progress - self._first, 1e-12))
            self._reported = now


class _Block(NamedTuple):
    """One of the stacked chunks. A chunk that runs by itself is a stack of one."""

    chunk: Chunk
    recorder: Recorder


def _widened[Item](items: Sequence[Item], width: int) -> list[Item]:
    """A block with fewer settings than the widest repeats its last. Those lanes step, but are never evaluated."""
    return [*items, *[items[-1]] * (width - len(items))]


class Loop:
    """Steps a chunk until its budget is spent or no lane is left. `instance` has the seeds of all its blocks."""

    def __init__(
        self,
        chunk: Chunk,
        instance: Instance,
        checkpoint: Checkpoint | None = None,
        observer: Observer | None = None,
    ) -> None:
        self._chunk = chunk
        self._instance = instance
        self._checkpoint = checkpoint
        self._shares = chunk.setup.marks
        self._device = instance.placement.device
        self._forecast = observer and _Forecast(observer)
        # Networks have a queue for each lane.
        self._queue = queues.Queue() if instance.keeps_state else queues.open_queue(instance.placement)
        self._isolation = Isolation.SEEDS_TOGETHER
        self.steps = 0
        self.step_cost: StepCost | None = None

    def _block(self, chunk: Chunk, instance: Instance) -> _Block:
        return _Block(chunk, Recorder(chunk.setup, instance, len(chunk.settings), is_pruned=bool(chunk.pruner)))

    def _parts(self) -> list[Instance]:
        """An instance for each block."""
        if not self._chunk.below:
            return [self._instance]
        rows = len(self._chunk.seeds)
        return [self._instance.only(range(first, first + rows)) for first in range(0, len(self._instance.seeds), rows)]

    @property
    def _width(self) -> int:
        return max(len(recorder.running) for _, recorder in self._running)

    def _running_rules(self) -> list[Rule]:
        rules = []
        for chunk, recorder in self._running:
            rules += _widened([self._rules[chunk.settings[k].key] for k in recorder.running], self._width)
        return rules

    def _use(self, training: Training) -> None:
        self._training = training
        self._graphed = None
        if self._queue.captures and training.stepper.replayable and not training.schedules_differ:
            watched = [self._running_rules()[0], self._chunk.setup.problem.class_ref.load()]
            self._graphed = GraphedSteps(training, self._queue, watched)

    def _begin(self) -> None:
        setup, instance = self._chunk.setup, self._instance
        self._blocks = self._running = [
            self._block(*pair) for pair in zip(self._chunk.blocks, self._parts(), strict=True)
        ]
        self.steps = self._marks = 0
        saved = self._checkpoint.restore(self._device) if self._checkpoint else None
        if saved:
            self._blocks[0].recorder.load_state_dict(saved["recorder"])
            self._isolation = Isolation(saved["isolation"])
            self._marks = saved["marks"]
        settings = [setting for chunk, _ in self._blocks for setting in chunk.settings]
        self._rules = {setting.key: rule for setting, rule in zip(settings, build_rules(settings), strict=True)}
        rules = self._running_rules()
        self._unsaved = self._state_of_plugins() if self._checkpoint else []
        seed_all(seed_of(instance.seeds[0], rules[0].replica), self._device)
        w = instance.start(self._width) if saved else starting_point(setup, instance, self._width)
        training = Training.of(setup, instance, rules, w, self._isolation)
        self._use(training)
        if saved:
            training.load_state_dict(saved["training"])
            set_random_state(saved["random"], self._device)
            if self._graphed and saved["graphed"]:
                self._graphed.load_state_dict(saved["graphed"])
        else:
            self._record(training.snapshot())
        self._classes = classes_of(rules[0])
        self._shared = self._shared_state()

    def _shared_state(self) -> Any:
        """What lanes would have in common if an optimizer used it: the random generators, and its class's variables."""
        return (
            self._chunk.runs > 1
            and self._chunk.has_plugins
            and (random_state(self._device), fingerprint(*self._classes))
        )

    def _require_lanes_apart(self) -> None:
        if self._shared != self._shared_state():
            raise NeedsIsolation(Isolation.ALONE)

    def _state_of_plugins(self) -> list[Any]:
        """What no checkpoint holds: the variables of users' classes and of their problem, and the globals they use."""
        setup = self._chunk.setup
        roots = [class_ref.load() for _, class_ref in setup.plugins(self._chunk.settings[0]).members]
        roots = [getattr(cls, "factory", cls) for cls in roots]
        if setup.problem.class_ref.code:
            problem = build_problem(setup.problem)
            roots += [vars(problem), problem.__pydantic_private__]
        return fingerprint(*roots)

    def _save(self, checkpoint: Checkpoint) -> None:
        self._require_lanes_apart()
        if self._unsaved != self._state_of_plugins() or not self._instance.can_be_saved:
            checkpoint.give_up("it changes a global variable, a class's variable or an object inside the model")
            return
        parts: dict[str, Any] = {
            "training": self._training,
            "recorder": self._blocks[0].recorder,
            "graphed": self._graphed,
        }
        state = {name: part and part.state_dict() for name, part in parts.items()}
        checkpoint.save(
            state | {"random": random_state(self._device), "isolation": int(self._isolation), "marks": self._marks}
        )

    def _marks_passed(self) -> int:
        progress = self._training.progress
        if progress >= 1:
            return len(self._shares)
        return bisect_right(self._shares, progress * (1 + 1e-12), hi=len(self._shares) - 1)

    def _is_due(self) -> bool:
        return self._marks_passed() > self._marks

    def _step(self) -> Callable[[], Snapshot]:
        if self._graphed:
            return self._graphed.advance(self._is_due)
        self._training.step()
        return self._training.snapshot

    @property
    def _is_spent(self) -> bool:
        return self._marks >= len(self._shares)

    def _record(self, snapshot: Snapshot) -> None:
        costs = self._training.costs()
        self._training.trace.begin_stretch()
        if not self._chunk.below:
            self._running[0].recorder.add(snapshot, costs)
            return
        lanes, rows = snapshot["point"].shape[:2], len(self._chunk.seeds)
        snapshot = {name: values.expand(*lanes, -1 if values.ndim else 1) for name, values in snapshot.items()}
        for place, (_, recorder) in enumerate(self._running):
            own = slice(place * rows, (place + 1) * rows), slice(len(recorder.running))
            recorder.add({name: values[own] for name, values in snapshot.items()}, costs)

    @property
    def _is_full(self) -> bool:
        return any(recorder.is_full for _, recorder in self._running)

    def _fill_buffer(self) -> None:
        training = self._training
        failed = False
        ready = self._is_full
        while not (ready or self._is_spent):
            if self.steps and self._checkpoint and self._checkpoint.due:
                self._save(self._checkpoint)
            snapshot = self._step()
            first = not self.steps
            self.steps = training.oracle.steps
            if first:
                self._require_lanes_apart()
            for lane, error in training.stepper.failures().items():
                self._running[0].recorder.fail(lane, user_traceback(error))
                failed = True
            if self._is_due():
                self._marks = self._marks_passed()
                self._record(snapshot())
                ready = self._is_full or failed
            if self._forecast:
                self._forecast.tell(training.progress)
        self._require_lanes_apart()

    def _going_on(self, block: _Block) -> list[int]:
        """The places among the block's running settings of those that go on."""
        chunk, recorder = block
        hopeless = recorder.hopeless()
        going = list(range(len(hopeless)))
        if chunk.pruner:
            going = list(chunk.pruner.keep(recorder.running_curves(chunk.settings, len(self._shares) - self._marks)))
        # Where lanes share their operations, a diverged one costs less than rearranging the rest.
        if self._instance.keeps_state or not self._training.stepper.replayable or hopeless[going].all():
            going = [place for place in going if not hopeless[place]]
        return going

    def _restack(self, going: Sequence[Sequence[int]]) -> None:
        """`going` has an entry for each block that was running."""
        rows, old_width = len(self._chunk.seeds), self._training.w.values.shape[1]
        places = [
            [row * old_width + column for column in _widened(own, self._width)]
            for block, own in enumerate(going)
            if own
            for row in range(block * rows, (block + 1) * rows)
        ]
        if len(self._running) < len(going):
            self._instance = self._instance.only([own[0] // old_width for own in places])
        index = torch.tensor(places, device=self._device)
        self._use(self._training.restacked(self._chunk.setup, self._instance, self._running_rules(), index))

    def _drop_lanes(self) -> None:
        before = self._running
        going = [self._going_on(block) for block in before]
        if all(len(own) == len(recorder.running) for own, (_, recorder) in zip(going, before, strict=True)):
            return
        for own, (_, recorder) in zip(going, before, strict=True):
            recorder.running = [recorder.running[place] for place in own]
        self._running = [block for block in before if block.recorder.running]
        if self._running and self._chunk.below:
            self._restack(going)
        elif self._running:
            self._training.keep(going[0])
            if self._graphed:
                self._graphed.start_over()

    @property
    def _needs_no_autograd(self) -> bool:
        """gsbench's own rules and closed forms do not, and each operation is cheaper without its bookkeeping.

        A loop that pauses would leave that mode on for the others, and a timed one is to be comparable with any.
        """
        is_own = isinstance(self._instance, ClosedFormInstance) and self._chunk.has_only_own_rules
        return is_own and self._device == "cpu" and not self._queue.captures and not self._chunk.setup.timed

    def turns(self) -> Iterator[None]:
        """Does the work, and pauses whenever it would wait for the device. It leaves the random generators changed.

        Raises NeedsIsolation if the runs have to go one at a time.
        """
        try:
            with torch.inference_mode() if self._needs_no_autograd else nullcontext():
                yield from self._turns()
            return
        except NeedsIsolation as need:
            if need.level >= Isolation.ALONE and self._chunk.runs > 1:
                raise
            self._isolation = need.level
        if self._checkpoint:
            self._checkpoint.path.unlink(missing_ok=True)
        yield from self.turns()

    @torch.no_grad()
    def _turns(self) -> Iterator[None]:
        with self._queue.issuing():
            self._begin()
        while self._running and not self._is_spent:
            with self._queue.issuing():
                self._fill_buffer()
                for _, recorder in self._running:
                    recorder.evaluate()
            if self._queue.captures:
                own = random_state(self._device)
                yield
                set_random_state(own, self._device)
            with self._queue.issuing():
                for _, recorder in self._running:
                    recorder.collect()
                if not self._is_spent:
                    self._drop_lanes()
        self.step_cost = self._training.step_cost()
        self._instance.keep([])

    def outcomes(self) -> list[list[list[Outcome]]]:
        """By block, seed and setting."""
        return [recorder.outcomes(self.step_cost) for _, recorder in self._blocks]


def train(chunk: Chunk, instance: Instance) -> list[list[Outcome]]:
    """A chunk's outcomes by seed and setting."""
    loop = Loop(chunk, instance)
    with forked(instance.placement.device):
        for _ in loop.turns():
            pass
    return loop.outcomes()[0]
