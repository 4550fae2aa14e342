"""The default search range of a hyper-parameter, declared beside its field."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel


@dataclass(frozen=True)
class Span:
    """Where `sweep` looks first: `clip: Annotated[float, Span(1e-4, 1, gradient_power=1)]`.

    The ends are multiplied by the measured gradient norm to the `gradient_power`. The `momentum`
    spacing is logarithmic in one minus the value. Only `log` ranges extend past their ends.
    """

    low: float
    high: float
    spacing: Literal["log", "linear", "momentum"] = "log"
    gradient_power: float = 0


def spans_of(model: type[BaseModel]) -> dict[str, Span]:
    """The fields that are marked with a span."""
    marks = ((name, mark) for name, field in model.model_fields.items() for mark in field.metadata)
    return {name: mark for name, mark in marks if isinstance(mark, Span)}
