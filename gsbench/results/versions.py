"""Keeps runs apart that have the same plug-in source, but read different versions of its other files."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from gsbench.core.digest import digest
from gsbench.results.inputs import PluginInputs
from gsbench.results.record import Run

_Contents = dict[str, str | None]


def _contents(plugin: PluginInputs) -> _Contents:
    return {f"{item.base} {item.name}": item.state for item in plugin.inputs if item.is_content}


def _joined(versions: list[_Contents], contents: _Contents) -> int:
    """The first version that agrees on every file that both have read. It learns the other files."""
    for index, version in enumerate(versions):
        if all(version.get(name, state) == state for name, state in contents.items()):
            version.update(contents)
            return index
    versions.append(contents)
    return len(versions) - 1


def with_versions_apart(runs: Iterable[Run]) -> list[Run]:
    """Gives the runs of each older version another `code`, as an edit to the plug-in's own file would.

    Args:
        runs: The newest first.
    """
    versions: dict[tuple[str, str], list[_Contents]] = defaultdict(list)
    result = []
    for run in runs:
        for plugin in run.plugins:
            if index := _joined(versions[plugin.name, plugin.code], _contents(plugin)):
                settings = getattr(run, plugin.role)
                code = digest([settings.get("code"), plugin.code, index])
                run = replace(run, **{plugin.role: settings | {"code": code}})
        result.append(run)
    return result
