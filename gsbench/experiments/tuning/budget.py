"""How much tuning each method gets, and on which seeds."""

import math
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from gsbench.recipe.document import complaint
from gsbench.recipe.plan import Plan
from gsbench.recipe.schema import MOST_RUNS
from gsbench.recipe.specs import RunSetup

_FIRST_TUNING_SEED = 1_000_000


class _Default(NamedTuple):
    seconds: float
    """The most that one run may cost."""
    studies: int
    trials: int
    seeds: int


# Each step keeps the tuning of one method under about three minutes of one core, until the last.
_DEFAULTS = (
    _Default(0.05, 5, 96, 6),
    _Default(0.1, 5, 96, 3),
    _Default(0.3, 5, 64, 2),
    _Default(0.8, 5, 32, 2),
    _Default(3, 3, 24, 1),
    _Default(math.inf, 3, 12, 1),
)


def run_seconds(plan: Plan, setup: RunSetup) -> float:
    """Roughly what one run costs. It is counted and not timed, so that every machine makes the same plan."""
    if setup.unit == "seconds":
        return setup.budget
    batch = setup.samples_in(plan.usual_batch_size())
    return setup.steps_at(batch) * setup.info.cost_model.seconds(batch)


def is_cheap(plan: Plan, setup: RunSetup) -> bool:
    """Whether runs cost so little that no trial need be screened, and a run can be repeated for a finer curve."""
    return run_seconds(plan, setup) <= _DEFAULTS[0].seconds


@dataclass(frozen=True)
class Study:
    """One independent tuning. Every method uses the same seeds in it, and no other study uses them."""

    replica: int
    index: int
    tuning_seeds: list[int]
    fresh_seeds: list[int]


@dataclass(frozen=True)
class TuningBudget:
    """The same for every method: the recipe's `search` block, with defaults that follow the cost of a run."""

    studies: int
    trials: int
    seeds: int
    """Tuning seeds in each study."""

    @classmethod
    def of(cls, plan: Plan, setup: RunSetup) -> "TuningBudget":
        search = plan.recipe.search
        seconds = run_seconds(plan, setup)
        default = next(item for item in _DEFAULTS if seconds <= item.seconds)
        return cls(search.studies or default.studies, search.trials or default.trials, search.seeds or default.seeds)

    def runs(self, plan: Plan, methods: int) -> int:
        """The number of trial runs. More than the limit are refused."""
        runs = methods * self.studies * self.trials * self.seeds
        if runs > MOST_RUNS:
            sizes = f"{methods:,} methods × {self.studies:,} studies × {self.trials:,} trials × {self.seeds:,} seeds"
            text = f"asks for {runs:,} runs ({sizes}), and the limit is {MOST_RUNS:,}. Lower one of them"
            raise complaint(plan.document, "search", "", text)
        return runs

    def draw(self, plan: Plan) -> list[Study]:
        """The recipe's seeds are dealt out as the fresh ones, with more to make up equal shares.

        Another `search.replica` takes as many from elsewhere.
        """
        replica = plan.recipe.search.replica
        given = set(plan.recipe.seeds)
        first = int(np.random.default_rng(replica).integers(2**21, 2**31)) if replica else _FIRST_TUNING_SEED
        unused = (seed for seed in count(first) if seed not in given)
        tuning = [list(islice(unused, self.seeds)) for _ in range(self.studies)]
        total = math.ceil(len(given) / self.studies) * self.studies
        if replica:
            fresh = list(islice(unused, total))
        else:
            taken = given.union(*tuning)
            fresh = [*plan.recipe.seeds, *islice((s for s in count() if s not in taken), total - len(given))]
        return [Study(replica, index, seeds, fresh[index :: self.studies]) for index, seeds in enumerate(tuning)]
