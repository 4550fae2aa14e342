"""The one training loop, for every optimizer, problem and device."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from gsbench.core import queues
from gsbench.core.fingerprint import fingerprint
from gsbench.core.problem import Instance
from gsbench.core.randomness import forked, random_state, seed_all, seed_of, set_random_state
from gsbench.engine.checkpoint import Checkpoint
from gsbench.engine.chunks import Chunk
from gsbench.engine.graphed_steps import GraphedSteps
from gsbench.engine.recorder import Outcome, Recorder
from gsbench.engine.steppers.assembly import classes_of
from gsbench.engine.steppers.stepper import Isolation, NeedsIsolation
from gsbench.engine.training import Snapshot, Training, build_rules, starting_point
from gsbench.plugins.loader import user_traceback
from gsbench.recipe.problems import build_problem

# Told the share of the budget that is spent, and the seconds that all of it should take.
Observer = Callable[[float, float], None]

_SECONDS_BETWEEN_REPORTS = 0.2
_TIMES_TO_PRUNE = 25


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


class Loop:
    """Steps a chunk until its budget is spent or no lane is left."""

    def __init__(
        self, chunk: Chunk, instance: Instance, checkpoint: Checkpoint | None = None, observer: Observer | None = None
    ) -> None:
        self._chunk, self._instance, self._checkpoint = chunk, instance, checkpoint
        self._device = instance.placement.device
        self._forecast = observer and _Forecast(observer)
        # Networks have a queue for each lane.
        self._queue = queues.Queue() if instance.keeps_state else queues.open_queue(instance.placement)
        self._isolation = Isolation.SEEDS_TOGETHER
        self.steps = 0

    def _begin(self) -> None:
        setup, instance = self._chunk.setup, self._instance
        most_waiting = -(-setup.evaluations // _TIMES_TO_PRUNE) if self._chunk.pruner else None
        self.recorder = recorder = Recorder(setup, instance, len(self._chunk.settings), most_waiting)
        self.steps = self._marks = 0
        saved = self._checkpoint.restore(self._device) if self._checkpoint else None
        if saved:
            recorder.load_state_dict(saved["recorder"])
            self._isolation = Isolation(saved["isolation"])
            self._marks = saved["marks"]
        rules = build_rules([self._chunk.settings[k] for k in recorder.running])
        self._unsaved = self._state_of_plugins() if self._checkpoint else []
        seed_all(seed_of(instance.seeds[0], rules[0].replica), self._device)
        w = instance.start(len(rules)) if saved else starting_point(setup, instance, len(rules))
        self._training = training = Training.of(setup, instance, rules, w, self._isolation)
        replays = self._queue.captures and training.stepper.replayable
        self._graphed = (
            GraphedSteps(training, self._queue, [*rules[:1], self._chunk.setup.problem.class_ref.load()])
            if replays
            else None
        )
        if saved:
            training.load_state_dict(saved["training"])
            set_random_state(saved["random"], self._device)
            if self._graphed and saved["graphed"]:
                self._graphed.load_state_dict(saved["graphed"])
        else:
            recorder.add(training.snapshot(), training.costs())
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
        parts: dict[str, Any] = {"training": self._training, "recorder": self.recorder, "graphed": self._graphed}
        state = {name: part and part.state_dict() for name, part in parts.items()}
        checkpoint.save(
            state | {"random": random_state(self._device), "isolation": int(self._isolation), "marks": self._marks}
        )

    def _marks_passed(self) -> int:
        progress, evaluations = self._training.progress, self._chunk.setup.evaluations
        return evaluations + 1 if progress >= 1 else int(progress * evaluations + 1e-9)

    def _is_due(self) -> bool:
        return self._marks_passed() > self._marks

    def _step(self) -> Callable[[], Snapshot]:
        if self._graphed:
            return self._graphed.advance(self._is_due)
        self._training.step()
        return self._training.snapshot

    @property
    def _is_spent(self) -> bool:
        return self._marks > self._chunk.setup.evaluations

    def _fill_buffer(self) -> None:
        training = self._training
        recorder = self.recorder
        failed = False
        ready = self.recorder.is_full
        while not (ready or self._is_spent):
            if self.steps and self._checkpoint and self._checkpoint.due:
                self._save(self._checkpoint)
            snapshot = self._step()
            first = not self.steps
            self.steps = training.oracle.steps
            if first:
                self._require_lanes_apart()
            for lane, error in training.stepper.failures().items():
                recorder.fail(lane, user_traceback(error))
                failed = True
            if self._is_due():
                self._marks = self._marks_passed()
                recorder.add(snapshot(), training.costs())
                ready = recorder.is_full or failed
            if self._forecast:
                self._forecast.tell(training.progress)
        self._require_lanes_apart()

    def _drop_lanes(self) -> None:
        recorder, pruner = self.recorder, self._chunk.pruner
        hopeless = recorder.hopeless()
        going = list(pruner.keep(recorder.running_curves(self._chunk.settings)) if pruner else range(len(hopeless)))
        # Where lanes share their operations, a diverged one costs less than rearranging the rest.
        if self._instance.keeps_state or not self._training.stepper.replayable or hopeless[going].all():
            going = [place for place in going if not hopeless[place]]
        if len(going) < len(hopeless):
            recorder.running = [recorder.running[place] for place in going]
            if going:
                self._training.keep(going)
            if self._graphed:
                self._graphed.start_over()

    def turns(self) -> Iterator[None]:
        """Does the work, and pauses whenever it would wait for the device. It leaves the random generators changed.

        Raises NeedsIsolation if the runs have to go one at a time.
        """
        try:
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
        while self.recorder.running and not self._is_spent:
            with self._queue.issuing():
                self._fill_buffer()
                self.recorder.evaluate()
            if self._queue.captures:
                own = random_state(self._device)
                yield
                set_random_state(own, self._device)
            with self._queue.issuing():
                self.recorder.collect()
                if not self._is_spent:
                    self._drop_lanes()
        self._instance.keep([])


def train(chunk: Chunk, instance: Instance) -> list[list[Outcome]]:
    """A chunk's outcomes by seed and setting."""
    loop = Loop(chunk, instance)
    with forked(instance.placement.device):
        for _ in loop.turns():
            pass
    return loop.recorder.outcomes()
