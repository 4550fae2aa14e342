"""The installed distributions behind a plug-in's imports."""

import sys
import time
from collections.abc import Collection, Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

import psutil
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gsbench.loading.places import location_of
from gsbench.loading.state import version_of

# Their versions are part of every run's identity already.
_ALWAYS_COUNTED = {"torch", "numpy", "gsbench"}
# The start of a process is known to within a second.
_STARTED: float = min(time.time(), psutil.Process().create_time() + 1)

imported_at: dict[str, float] = {}
"""When each top-level package was imported, where gsbench saw it happen."""


def is_counted_elsewhere(package: str) -> bool:
    return package in _ALWAYS_COUNTED or package in sys.stdlib_module_names


def loaded_files(package: str) -> list[Path]:
    places = (location_of(module) for name, module in sys.modules.copy().items() if name.partition(".")[0] == package)
    return [Path(place) for place in places if place and Path(place).is_file()]


def changed_since_import(package: str, files: Iterable[Path]) -> bool:
    """Whether the code of a loaded package may differ from its files, as after `pip install` in a notebook."""
    if not any(file.is_file() and file.stat().st_ctime > imported_at.get(package, _STARTED) for file in files):
        return False
    version = getattr(sys.modules.get(package), "__version__", None)
    return not any(version == distribution.version for distribution in metadata.distributions(name=package))


def any_replaced(distributions: Collection[str]) -> bool:
    """Whether one of these distributions was installed again after Python had loaded it."""
    if not distributions:
        return False
    tops = {name: location_of(module) for name, module in sys.modules.copy().items() if "." not in name}
    changed = (name for name, place in tops.items() if place and changed_since_import(name, [Path(place)]))
    return any(canonicalize_name(found) in distributions for name in changed for found in distributions_of(name, True))


@cache
def _distributions_by_package(search_path: tuple[str, ...]) -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


def distributions_of(package: str, installed: bool) -> list[str]:
    """Most have the package's own name. Finding the others takes a scan, which only an `installed` one is worth."""
    if any(metadata.distributions(name=package)):
        return [package]
    return _distributions_by_package(tuple(sys.path)).get(package, []) if installed else []


def _requirements(distribution: metadata.Distribution) -> Iterable[str]:
    for line in distribution.requires or ():
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            yield requirement.name


def versions_with_requirements(names: Iterable[str]) -> dict[str, str]:
    """The version of each of these distributions, and of all that they require."""
    versions: dict[str, str] = {}
    waiting = list(names)
    while waiting:
        name = canonicalize_name(waiting.pop())
        if name not in versions and name not in _ALWAYS_COUNTED:
            for distribution in list(metadata.distributions(name=name))[:1]:
                versions[name] = version_of(distribution)
                waiting += _requirements(distribution)
    return versions
