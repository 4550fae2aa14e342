"""The default search range of a hyper-parameter, declared beside its field."""

from dataclasses import dataclass
from typing import Literal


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
