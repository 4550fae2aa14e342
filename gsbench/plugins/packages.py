"""The versions of the installed distributions behind a plug-in."""

import re
import sys
import time
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

import psutil
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gsbench.plugins.places import is_own, location_of

# Their versions are part of every run's identity already.
_ALWAYS_COUNTED = {"torch", "numpy", "gsbench"}
# The start of a process is known to within a second.
_STARTED: float = min(time.time(), psutil.Process().create_time() + 1)

_first_seen: dict[str, str | None] = {}


@cache
def installed_version(name: str) -> str | None:
    for distribution in metadata.distributions(name=name):
        # Its `version` parses all the metadata, README and all, which takes milliseconds.
        found = re.search(r"^Version: *(\S+)", distribution.read_text("METADATA") or "", re.MULTILINE)
        return found[1] if found else distribution.version
    return None


@cache
def _distributions_by_package() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


@cache
def _requirements(name: str, version: str) -> list[str]:
    names = []
    for line in metadata.requires(name) or ():
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            names.append(requirement.name)
    return names


def forget_packages() -> None:
    for cached in (installed_version, _distributions_by_package):
        cached.cache_clear()


def _installed_file(package: str) -> Path | None:
    """The file of a top-level package that is loaded, and is not the user's own."""
    if package in _ALWAYS_COUNTED or package in sys.stdlib_module_names:
        return None
    place = location_of(sys.modules.get(package))
    return Path(place) if place and not is_own(place) else None


def versions_behind(packages: Iterable[str]) -> dict[str, str]:
    """The version of each loaded package among these names, and of all that it requires."""
    waiting: list[str] = []
    for package in filter(_installed_file, packages):
        # Most distributions have their package's name, and finding the others takes a scan.
        waiting += [package] if installed_version(package) else _distributions_by_package().get(package, [])
    versions: dict[str, str] = {}
    while waiting:
        name = canonicalize_name(waiting.pop())
        version = installed_version(name)
        if version and name not in versions and name not in _ALWAYS_COUNTED:
            versions[name] = version
            waiting += _requirements(name, version)
    return versions


def are_as_loaded(versions: dict[str, str]) -> bool:
    """False if one of these was installed again after Python had loaded it, as happens in a notebook."""
    for name, version in versions.items():
        if _first_seen.setdefault(name, version) != version:
            return False
        package = name.replace("-", "_")
        file = _installed_file(package)
        is_new = file is not None and file.exists() and file.stat().st_ctime > _STARTED
        if is_new and getattr(sys.modules[package], "__version__", None) != version:
            return False
    return True
