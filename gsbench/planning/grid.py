"""An optimizer's entry in a recipe, and the grid of settings that it stands for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from gsbench.core.clipping import GradClip
from gsbench.core.dotted import assign
from gsbench.core.errors import InputError, suggest
from gsbench.core.rule import Rule
from gsbench.core.span import Span, spans_of
from gsbench.loading.registry import Component, resolve
from gsbench.optimizers.external import TorchOptimizer
from gsbench.planning.groups import checked_groups, require_matches, with_optimizers_found
from gsbench.planning.prescribed import with_theory
from gsbench.planning.specs import OptimizerSpec
from gsbench.recipe.built_in import Kind
from gsbench.recipe.document import Block
from gsbench.recipe.messages import complaint, validated
from gsbench.recipe.overlay import label_of
from gsbench.recipe.schema import Range

# How the place of an optimizer begins that is named on the command line.
ARGUMENT = "the argument"
_ENTRY_KEYS = ("name", "label", "zip")


def resolve_block(kind: Kind, block: Block, subject: str) -> tuple[Component, Any]:
    if not isinstance(block.get("name"), str):
        raise complaint(block, "name", subject, "is missing; `gsbench list` shows the names")
    try:
        return resolve(kind, block["name"], block.origin_of("name").folder)
    except InputError as error:
        raise complaint(block, "name", subject, str(error)) from None


def is_range(value: Any) -> bool:
    return isinstance(value, dict) and bool(value.keys() & {"log", "linear", "count"})


@dataclass(frozen=True)
class Entry:
    label: str
    component: Component
    rule: type[Rule]
    block: Block
    subject: str

    @classmethod
    def read(cls, block: Block, subject: str | None = None) -> "Entry":
        label = label_of(block)
        if isinstance(block.get("label"), list | dict) or not (label.strip() and label.isprintable()):
            raise complaint(block, "label", "optimizers", "must be one line of text; put it in quotes")
        component, rule = resolve_block("optimizers", block, subject or "optimizers")
        return cls(label, component, rule, with_dotted_clip(block), subject or f"optimizers.{label}")

    @property
    def is_native(self) -> bool:
        return not issubclass(self.rule, TorchOptimizer)

    def spans(self) -> dict[str, Span]:
        """The settings that tuning searches beside the rate. A key such as `betas.1` lies inside another setting."""
        clips = any(key.partition(".")[0] == "grad_clip" and value is not None for key, value in self.block.items())
        return self.rule.spans() | {f"grad_clip.{name}": span for name, span in spans_of(GradClip).items() if clips}

    @cached_property
    def _groups(self) -> tuple[list[Any] | None, tuple[Component, ...]]:
        return with_optimizers_found(self.block, self.subject)

    def require_groups_match(self, names: Sequence[str]) -> None:
        require_matches(self.block, self.subject, names)

    @property
    def listed(self) -> bool:
        """Whether the recipe has it, and not only the command line."""
        return not self.block.origin.place.startswith(ARGUMENT)

    def _axis(self, key: str) -> list[Any] | Range | None:
        value = self.block[key]
        if key == "groups":
            return None
        if is_range(value):
            span = validated(Range, value, value, f"{self.subject}.{key}")
            if span.count is None:
                raise complaint(self.block, key, self.subject, "a range needs its `count`")
            return span
        if value == []:
            raise complaint(self.block, key, self.subject, "is an empty list; give at least one value")
        if not isinstance(value, list) or (self.rule.takes_tuple(key) and not isinstance(value[0], list)):
            return None
        return value

    def _axes(self, skipped: frozenset[str]) -> list[dict[str, list[Any] | Range]]:
        """Groups of keys that vary together. The groups are crossed."""
        axes = {key: axis for key in self.block.without(*_ENTRY_KEYS) if (axis := self._axis(key)) is not None}
        zipped = self.block.get("zip") or []
        zipped = [str(key) for key in zipped] if isinstance(zipped, list) else [str(zipped)]
        for key in zipped:
            if key not in axes:
                raise complaint(self.block, "zip", self.subject, f"'{key}' is not a list here. {suggest(key, axes)}")
        if len({_length(axes[key]) for key in zipped}) > 1:
            raise complaint(self.block, "zip", self.subject, "the lists must have the same length")
        groups = [zipped, *([key] for key in axes if key not in zipped)]
        return list(filter(None, ({key: axes[key] for key in group if key not in skipped} for group in groups)))

    def count(self, skipped: frozenset[str] = frozenset()) -> int:
        return math.prod(_length(next(iter(group.values()))) for group in self._axes(skipped))

    def combinations(self, skipped: frozenset[str] = frozenset()) -> Iterator[dict[str, Any]]:
        """Each point of the grid, without the `skipped` keys."""
        fixed = {key: value for key, value in self.block.without(*_ENTRY_KEYS, *skipped).items() if value is not None}
        choices = [
            [dict(zip(group, values, strict=True)) for values in zip(*map(_values, group.values()), strict=True)]
            for group in self._axes(skipped)
        ]
        for picks in product(*choices):
            yield fixed | {key: value for pick in picks for key, value in pick.items()}

    def _nested(self, values: dict[str, Any]) -> dict[str, Any]:
        nested = {key: value for key, value in values.items() if "." not in key}
        if "groups" in nested:
            nested["groups"] = self._groups[0]
        for key in sorted(values.keys() - nested.keys()):
            outer = key.partition(".")[0]
            nested = assign({outer: self.rule.default_of(outer)} | nested, key, values[key])
        return nested

    def build(self, values: dict[str, Any]) -> Rule:
        try:
            values = with_theory(self.rule, self._nested(values))
        except ValueError as error:
            raise complaint(self.block, "", self.subject, str(error)) from None
        except ArithmeticError:
            raise complaint(self.block, "lr", self.subject, "these constants give no finite settings") from None
        return checked_groups(
            validated(self.rule, values, self.block, self.subject, _ENTRY_KEYS), self.block, self.subject
        )

    def setting(self, values: dict[str, Any], batch_norm: bool = False) -> OptimizerSpec:
        rule = self.build(values)
        rule = rule.for_batch_norm() if batch_norm else rule
        paths = rule.base_classes() if isinstance(rule, TorchOptimizer) else []
        bases = (resolve("optimizers", path, Path())[0] for path in paths)
        return OptimizerSpec(self.label, self.component, rule.resolved(), rule.rate, (*self._groups[1], *bases))


def with_dotted_clip(block: Block) -> Block:
    """`grad_clip` as keys such as `grad_clip.clip`, each of which can be a grid or be searched."""
    given = block.get("grad_clip")
    if given is None or (isinstance(given, list) and any(item is None or isinstance(item, dict) for item in given)):
        return block
    flat = block.without("grad_clip")
    for name, value in given.items() if isinstance(given, dict) and not is_range(given) else [("clip", given)]:
        flat.put(
            f"grad_clip.{name}",
            value,
            given.origin_of(name) if isinstance(given, Block) else block.origin_of("grad_clip"),
        )
    return flat


def _length(axis: list[Any] | Range) -> int:
    return (axis.count or 0) if isinstance(axis, Range) else len(axis)


def _values(axis: list[Any] | Range) -> list[Any]:
    return axis.values(_length(axis)) if isinstance(axis, Range) else axis
