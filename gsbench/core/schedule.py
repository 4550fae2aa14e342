"""Rate schedules, shared by every rule."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from gsbench.core.settings import Positive, Settings


class Schedule(Settings):
    """A factor on the rate. Any shape may begin with a linear warm-up."""

    name: Literal["constant", "warmup", "cosine", "power"] = "constant"
    warmup_steps: Annotated[int, Field(ge=0, le=10**15)] = 0
    exponent: Positive = 0.5

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _warmup_has_a_length(self) -> Self:
        if self.name == "warmup" and not self.warmup_steps:
            raise ValueError("a warm-up needs its length: {name: warmup, warmup_steps: 100}")
        return self

    def factor(self, steps: int, progress: float) -> float:
        """The factor after `steps` finished steps, with the share `progress` of the budget spent."""
        ramp = min(1.0, (steps + 1) / self.warmup_steps) if self.warmup_steps else 1.0
        if self.name == "cosine":
            return ramp * (1 + math.cos(math.pi * progress)) / 2
        if self.name == "power":
            return ramp * math.pow(steps + 1, -self.exponent)
        return ramp
