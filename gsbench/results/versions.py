"""Keeps runs apart whose plug-ins have the same source, but read or built something else."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gsbench.core.digest import digest
from gsbench.results.inputs import ON_ANOTHER_MACHINE, PluginInputs, agree
from gsbench.results.record import Run

# Hashes and first steps, by what they are of.
_Evidence = dict[tuple[str, ...], Any]


def _evidence(run: Run, plugin: PluginInputs) -> _Evidence:
    found: _Evidence = {}
    for item in plugin.inputs:
        if item.state and item.kind not in ("package", "variable"):
            machine = item.state.rpartition(".")[0]  # Hashes under different keys say nothing of each other.
            found[item.base, item.name, machine] = item.state
    if plugin.role == "optimizer" and run.first_steps:
        found[run.context, digest(run.optimizer)] = run.first_steps
    return found


def _is_same(first: Any, second: Any) -> bool:
    return agree(first, second, ON_ANOTHER_MACHINE) if isinstance(first, list) else bool(first == second)


def _joined(versions: list[_Evidence], evidence: _Evidence) -> int:
    """The first version that agrees on all that both know. It learns the rest."""
    for index, version in enumerate(versions):
        if all(_is_same(version.get(key, value), value) for key, value in evidence.items()):
            version.update(evidence)
            return index
    versions.append(evidence)
    return len(versions) - 1


def with_versions_apart(runs: Iterable[Run]) -> list[Run]:
    """Gives the runs of each older version another `code`, as an edit to the plug-in's own file would.

    Args:
        runs: The newest first.
    """
    versions: dict[tuple[str, ...], list[_Evidence]] = defaultdict(list)
    result = []
    for run in runs:
        for plugin in run.plugins:
            # The data that a problem builds follows its settings, so only equal ones are held against each other.
            scope = run.context if plugin.role == "problem" else ""
            index = _joined(versions[plugin.name, plugin.code, scope], _evidence(run, plugin))
            if index:
                settings = getattr(run, plugin.role)
                code = digest([settings.get("code"), plugin.code, index])
                run = replace(run, **{plugin.role: settings | {"code": code}})
        result.append(run)
    return result
