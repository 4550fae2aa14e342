"""The rule behind a group's own `optimizer`."""

from pathlib import Path
from typing import Any

from gsbench.core.rule import Rule
from gsbench.loading.registry import resolve


def group_rule(leader: Rule, optimizer: dict[str, Any]) -> Rule:
    """A group's own optimizer. It takes the entry's rate, decay and batch size where it gives none."""
    cls: type[Rule] = resolve("optimizers", optimizer["name"], Path())[1]
    inherited: dict[str, Any] = {"batch_size": leader.batch_size, "weight_decay": leader.weight_decay}
    if "normalized_lr" not in optimizer:
        inherited["lr"] = leader.rate
    return cls.model_validate(inherited | {key: value for key, value in optimizer.items() if key != "name"})
