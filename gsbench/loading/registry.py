"""Problems and optimizers by name: built in, from an entry point, or by import path."""

import inspect
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from gsbench.core.errors import InputError, suggest
from gsbench.loading.plugins import load_plugin
from gsbench.recipe.built_in import BUILT_IN, Kind, matching


@dataclass(frozen=True)
class Component:
    """A rule or problem class, in a form that another process can load again."""

    kind: Kind
    name: str
    """As results show it."""
    reference: str
    """As `resolve` takes it, from any folder."""
    code: str = ""
    """Hash of a plug-in's source; empty for what is built in."""
    files: tuple[Path, ...] = ()

    def load(self) -> Any:
        component, cls = resolve(self.kind, self.reference, Path())
        if component.code != self.code:
            raise InputError(f"the code of {self.name} is not what it was when the command began. Run it again.")
        return cls


@cache
def _entry_points(kind: Kind) -> dict[str, str]:
    return {point.name: point.value for point in entry_points(group=f"gsbench.{kind}")}


def names(kind: Kind) -> list[str]:
    return list(dict.fromkeys([*BUILT_IN[kind], *_entry_points(kind)]))


def resolve(kind: Kind, name: str, folder: Path) -> tuple[Component, Any]:
    if known := matching(name, BUILT_IN[kind]):
        module, attribute = BUILT_IN[kind][known].split(":")
        return Component(kind, known, known), getattr(import_module(f"gsbench.{kind}.{module}"), attribute)
    known = matching(name, _entry_points(kind))
    path = _entry_points(kind)[known] if known else name
    where, _, attribute = path.rpartition(":" if ":" in path else ".")
    if attribute == "py":
        raise InputError(f"name the class too, as in {name}:MyClass.")
    if not where:
        raise InputError(f"unknown {kind[:-1]} '{name}'. {suggest(name, names(kind))}")
    shown = reference = known or name
    if where.endswith(".py"):
        file = (folder / Path(where).expanduser()).resolve()
        where, shown, reference = str(file), f"{file.name}:{attribute}", f"{file}:{attribute}"
    plugin = load_plugin(where, attribute)
    return Component(kind, shown, reference, plugin.code, plugin.files), _adapted(kind, plugin.cls)


def _adapted(kind: Kind, cls: type) -> Any:
    from torch.optim import Optimizer

    from gsbench.core.problem import Problem
    from gsbench.core.rule import Rule
    from gsbench.optimizers.external import as_rule

    if kind == "optimizers" and issubclass(cls, Optimizer):
        # The classes of gsbench.optim are wrappers of a rule, which runs better as itself.
        native = getattr(cls, "rule", None)
        return native if isinstance(native, type) and issubclass(native, Rule) else as_rule(cls)
    if not issubclass(cls, Rule if kind == "optimizers" else Problem):
        bases = {"optimizers": "Rule or torch.optim.Optimizer", "problems": "TensorProblem or NetworkProblem"}
        raise InputError(f"{cls.__name__} must be a subclass of gsbench.{bases[kind]}.")
    if inspect.isabstract(cls):
        missing = ", ".join(sorted(getattr(cls, "__abstractmethods__", ())))
        raise InputError(f"{cls.__name__} must define {missing}.")
    return cls
