"""Refuses work that could never finish, before any of it starts."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from gsbench.core.settings import parse_number
from gsbench.planning.grid import Entry, is_range
from gsbench.recipe.document import Block
from gsbench.recipe.messages import complaint
from gsbench.recipe.schema import Budget

# The smallest problems take about half a day for this many steps.
MOST_STEPS = 10**9
_MOST_SECONDS = 365 * 24 * 3600


def _batch_sizes(entry: Entry, size: int) -> Iterator[int]:
    """One that is not a number is left out here, and reported when the entry's settings are built."""
    given = entry.block.get("batch_size") or entry.rule.model_fields["batch_size"].default
    if is_range(given):
        given = given.get("log") or given.get("linear")
    for value in given if isinstance(given, list) else [given]:
        with suppress(ValueError):
            yield size if str(value).lower() == "full" else max(1, int(parse_number(str(value))))


def require_budget_ends(document: Block, budget: Budget, entries: Iterable[Entry], size: int) -> None:
    """Raises an InputError if a run would take too many steps or seconds.

    Args:
        document: The recipe as written, for the place of the fault.
        budget: Its budget.
        entries: Its optimizers, whose batch sizes turn samples and epochs into steps.
        size: The problem's number of training samples.
    """
    if budget.unit == "seconds":
        if budget.amount > _MOST_SECONDS:
            raise complaint(document["budget"], "seconds", "budget", "is more than a year for each run. Lower it")
        return
    samples = budget.amount * size if budget.unit == "epochs" else budget.amount
    smallest = min((batch for entry in entries for batch in _batch_sizes(entry, size)), default=size)
    steps = budget.amount if budget.unit == "steps" else samples / smallest
    if steps > MOST_STEPS:
        text = f"asks for {steps:.3g} steps in each run, and the limit is {MOST_STEPS:,}. Lower it"
        raise complaint(document["budget"], budget.unit, "budget", text)
