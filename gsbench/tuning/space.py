"""One optimizer's search space: its dimensions, and the setting at each point."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gsbench.core.errors import suggest
from gsbench.core.oracle import BatchSize
from gsbench.planning.grid import Entry, is_range
from gsbench.planning.plan import Plan
from gsbench.planning.specs import OptimizerSpec
from gsbench.recipe.document import Block
from gsbench.recipe.messages import complaint, validated
from gsbench.recipe.schema import Range
from gsbench.tuning.scale import Scale, rounded

RATES = ("lr", "normalized_lr")
# First steps, as multiples of the measured length.
_RELATIVE_RATES = (3e-3, 10.0)


@dataclass
class Dimension:
    """A range of a coordinate in which equal distances matter about equally."""

    name: str
    low: float
    high: float
    value: Callable[[float], Any]
    extends: bool = False
    choices: Sequence[Any] = ()

    @classmethod
    def spaced(cls, name: str, low: float, high: float, spacing: str) -> "Dimension":
        low, high = sorted((low, high))
        if spacing == "log":
            return cls(name, math.log10(low), math.log10(high), lambda x: rounded(10**x, 3), extends=True)
        if spacing == "momentum":
            return cls(name, -math.log10(1 - low), -math.log10(1 - high), lambda x: round(1 - 10**-x, 3))
        return cls(name, low, high, lambda x: rounded(x, 3))

    @classmethod
    def among(cls, name: str, choices: Sequence[Any]) -> "Dimension":
        return cls(name, 0, len(choices), lambda x: choices[min(int(x), len(choices) - 1)], choices=choices)


def given_ranges(plan: Plan, entry: Entry) -> Block:
    merged = Block(entry.block.origin)
    for address in plan.recipe.search.space:
        blocks = plan.document["search"]["space"]
        if not (labels := plan.labels(address)):
            hint = suggest(address, (entry.label for entry in plan.entries))
            raise complaint(blocks, address, "search.space", f"no optimizer has this label. {hint}")
        for key, value in blocks[address].items() if entry.label in labels else ():
            merged.put(key, value, blocks[address].origin_of(key))
    return merged


class Space:
    """The rate comes first. By default it is relative: a multiple of `Scale.unit_rate`."""

    def __init__(self, entry: Entry, fixed: dict[str, Any], given: Block, scale: Scale, batch_norm: bool) -> None:
        self.entry, self._fixed, self._scale, self._batch_norm = entry, dict(fixed), scale, batch_norm
        self._relative = not given.keys() & set(RATES)
        self.dimensions = [Dimension.spaced("lr", *_RELATIVE_RATES, "log")] if self._relative else []
        for name in sorted(given, key=lambda name: name not in RATES):
            value = given[name]
            if is_range(value):
                span = validated(Range, value, value, f"search.space.{entry.label}.{name}")
                spaced = Dimension.spaced(name, *span.ends, "log" if span.log else "linear")
                self.dimensions.append(Dimension.among(name, span.values(span.count)) if span.count else spaced)
            elif value == []:
                raise complaint(given, name, f"search.space.{entry.label}", "is an empty list")
            elif isinstance(value, list) and (not entry.rule.takes_tuple(name) or isinstance(value[0], list)):
                self.dimensions.append(Dimension.among(name, value))
            elif name in RATES:
                self.dimensions.append(Dimension.among(name, [value]))
            else:
                self._fixed[name] = value
        for name, default in entry.rule.spans().items():
            if name not in given:
                unit = scale.gradient_norm**default.gradient_power
                self.dimensions.append(Dimension.spaced(name, default.low * unit, default.high * unit, default.spacing))

    def setting(self, point: Sequence[float]) -> OptimizerSpec:
        values = self._fixed | {item.name: item.value(x) for item, x in zip(self.dimensions, point, strict=True)}
        if self._relative:
            unit_rate = self._scale.unit_rate(self.entry.build(values | {"lr": 1.0}))
            values["lr"] = rounded(min(10 ** point[0] * unit_rate, 1e29), 3)
        return self.entry.setting(values, self._batch_norm)


def spaces_of(plan: Plan, entry: Entry, scale_at: Callable[[BatchSize], Scale], batch_norm: bool) -> Iterator[Space]:
    """One space for each combination of the entry's settings that are not searched."""
    given = given_ranges(plan, entry)
    searched = frozenset((*RATES, *entry.rule.spans(), *given))
    block = entry.block.without(*searched - entry.block.keys())
    block.origins |= given.origins
    entry = Entry(entry.label, entry.component, entry.rule, block, entry.subject)
    plan.require_within_limit(entry.count(searched) * 1000)
    for fixed in entry.combinations(searched):
        stand_ins = {name: span.high for name, span in entry.rule.spans().items()}
        batch_size = entry.build(stand_ins | fixed | {"lr": 1.0}).batch_size
        yield Space(entry, fixed, given, scale_at(batch_size), batch_norm)
