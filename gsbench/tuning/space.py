"""A method's search space on one problem: its dimensions, and the setting at each point."""

from collections.abc import Sequence
from typing import Any

from gsbench.tuning.dimension import Dimension
from gsbench.tuning.method import RATES, Method
from gsbench.tuning.scale import Scale, rounded

# First steps, as multiples of the measured length.
_RELATIVE_RATES = (3e-3, 10.0)


class Space:
    """The rate comes first. Unless the recipe gives its range, it is relative: a multiple of `Scale.unit_rate`."""

    def __init__(self, method: Method, scale: Scale) -> None:
        self.method, self._scale = method, scale
        self.dimensions = list(method.given)
        for name, span in method.spans.items():
            unit = scale.gradient_norm**span.gradient_power
            spaced = Dimension.spaced(name, span.low * unit, span.high * unit, span.spacing)
            self.dimensions.append(spaced.including(method.default(name)))
        self._relative = not any(item.name in RATES for item in method.given)
        if self._relative:
            self.dimensions.insert(0, self._relative_rates())

    def _relative_rates(self) -> Dimension:
        rates = Dimension.spaced("lr", *_RELATIVE_RATES, "log")
        if not isinstance(default := self.method.default("lr"), float | int):
            return rates
        others = {
            item.name: item.value((item.low + item.high) / 2 if item.default is None else item.default)
            for item in self.dimensions
        }
        return rates.including(default / self._unit_rate(others))

    def _unit_rate(self, values: dict[str, Any]) -> float:
        return self._scale.unit_rate(self.method.rule(values | {"lr": 1.0}))

    def values(self, point: Sequence[float]) -> dict[str, Any]:
        """The searched settings at a point."""
        values = {item.name: item.value(x) for item, x in zip(self.dimensions, point, strict=True)}
        if self._relative:
            values["lr"] = rounded(min(10 ** point[0] * self._unit_rate(values), 1e29), 3)
        return values
