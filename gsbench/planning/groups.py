"""Checks an entry's `groups` before any work: their optimizers, and that each pattern matches a parameter."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from gsbench.core.errors import InputError
from gsbench.core.groups import Group, unmatched
from gsbench.core.rule import Rule
from gsbench.loading.group_rules import group_rule
from gsbench.loading.registry import Component, resolve
from gsbench.recipe.document import Block
from gsbench.recipe.messages import complaint, validated

_NAMES_LISTED = 40
_OF_THE_ENTRY = ("schedule", "grad_clip", "groups", "batch_size", "replica")


def _groups(entry: Block, subject: str) -> list[tuple[Block, Group]]:
    given = entry.get("groups") or []
    blocks = given if isinstance(given, list) else [given]
    if not all(isinstance(block, Block) for block in blocks):
        raise complaint(
            entry, "groups", subject, 'must be a list of groups, as in [{match: "*.bias", weight_decay: 0}]'
        )
    return [(block, validated(Group, block, block, f"{subject}.groups")) for block in blocks]


def with_optimizers_found(entry: Block, subject: str) -> tuple[list[Any] | None, tuple[Component, ...]]:
    """The groups with their optimizers named so that any process finds them, and those optimizers."""
    groups, components = [], []
    for block, group in _groups(entry, subject):
        if (optimizer := group.optimizer) is not None:
            if shared := [key for key in _OF_THE_ENTRY if key in optimizer]:
                text = f"`{shared[0]}` holds for all parameters, so it goes beside `groups` and not inside"
                raise complaint(block, "optimizer", f"{subject}.groups", text)
            try:
                component = resolve("optimizers", str(optimizer.get("name")), block.origin_of("optimizer").folder)[0]
            except InputError as error:
                raise complaint(block, "optimizer", f"{subject}.groups", str(error)) from None
            components.append(component)
            group = group.model_copy(update={"optimizer": optimizer | {"name": component.reference}})
        groups.append(group)
    return groups or None, tuple(components)


def checked_groups(rule: Rule, entry: Block, subject: str) -> Rule:
    """The rule, with the settings of its groups' optimizers read as numbers."""
    groups = []
    for group in rule.groups or ():
        if group.optimizer is not None:
            try:
                read = group_rule(rule, group.optimizer).resolved()
            except ValidationError as failure:
                error = failure.errors()[0]
                text = ": ".join(
                    [group.optimizer["name"], *map(str, error["loc"]), error["msg"].removeprefix("Value error, ")]
                )
                raise complaint(entry, "groups", subject, text) from None
            group = group.model_copy(
                update={"optimizer": {key: read.get(key, value) for key, value in group.optimizer.items()}}
            )
        groups.append(group)
    return rule.model_copy(update={"groups": tuple(groups)}) if groups else rule


def require_matches(entry: Block, subject: str, names: Sequence[str]) -> None:
    for block, group in _groups(entry, subject):
        if missing := unmatched(group.match, names):
            more = f" and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
            text = f"'{missing[0]}' matches no parameter. Their names are: {', '.join(names[:_NAMES_LISTED])}{more}"
            raise complaint(block, "match", f"{subject}.groups", text)
