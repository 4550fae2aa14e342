"""Tells a user's own files from installed ones."""

import site
import sysconfig
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import ModuleType

PACKAGE = Path(__file__).resolve().parents[1]
_SYSTEM = ("/proc", "/sys", "/dev")
_INSTALLED = [PACKAGE, *(Path(p).resolve() for p in (sysconfig.get_path("stdlib"), *site.getsitepackages(), *_SYSTEM))]


@cache
def is_own(path: str) -> bool:
    """Whether an absolute path is outside Python, its installed packages, gsbench and the system's pseudo-files."""
    place = Path(path).resolve()
    if place.is_relative_to("/dev/shm"):  # People keep data there.
        return True
    return not ({"site-packages", "dist-packages"} & set(place.parts) or any(map(place.is_relative_to, _INSTALLED)))


def location_of(module: ModuleType | None) -> str | None:
    """A module's file, or a namespace package's first folder. Lazy modules are not woken."""
    try:
        spec = object.__getattribute__(module, "__spec__")
        return str(spec.origin if spec.has_location else spec.submodule_search_locations._path[0])
    except (AttributeError, IndexError):
        return None


def own_modules(modules: dict[str, ModuleType]) -> list[str]:
    """The names of the user's modules that can be imported anew: those of packages with no compiled part."""
    places = {name: place for name, module in modules.items() if (place := location_of(module)) and is_own(place)}
    fixed = {name.partition(".")[0] for name, place in places.items() if place.endswith(tuple(EXTENSION_SUFFIXES))}
    return [name for name in places if name.partition(".")[0] not in {*fixed, "__main__", "__mp_main__"}]
