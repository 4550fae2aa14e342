"""Imports a user's class, and finds the source files that decide what it does."""

import importlib
import sys
import traceback
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from gsbench.core.digest import digest, digest_bytes
from gsbench.core.errors import InputError, suggest
from gsbench.loading.footprint import Footprint
from gsbench.loading.places import PACKAGE, is_own
from gsbench.loading.sources import with_imports
from gsbench.loading.state import file_state
from gsbench.loading.watch import watching


class Plugin(NamedTuple):
    where: str
    module: ModuleType
    code: str
    """Hash of `files`."""
    files: tuple[Path, ...]
    """The source that is known before it runs."""
    footprint: Footprint

    def named_class(self, name: str) -> type:
        if not isinstance(cls := getattr(self.module, name, None), type):
            classes = [key for key, value in vars(self.module).items() if isinstance(value, type)]
            raise InputError(f"{self.where} has no class '{name}'. {suggest(name, classes)}")
        return cls


_loaded: dict[str, Plugin] = {}


def user_traceback(error: BaseException) -> str:
    """The traceback from the first frame outside gsbench, where there is one."""
    report = traceback.TracebackException.from_exception(error)
    ours = [  # The loop is wrapped by torch.no_grad's `decorate_context`.
        frame.filename.startswith((str(PACKAGE), "<frozen")) or frame.name == "decorate_context"
        for frame in report.stack
    ]
    if not all(ours):
        del report.stack[: ours.index(False)]
    return "".join(report.format()).rstrip()


def _code(files: Iterable[Path]) -> str:
    return digest(sorted(filter(None, map(file_state, files))))


def _import_file(file: Path) -> Plugin:
    module = ModuleType(f"gsbench_plugin_{digest_bytes(bytes(file))}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # Its name is its own, so it can stay there for pydantic and pickle.
    footprint = Footprint(file.parent, sources={file}, modules={module.__name__: module})
    footprint.opened("file", str(file))
    with watching([footprint], importing=True):
        exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), module.__dict__)
    files = with_imports(footprint.sources, file.parent)
    return Plugin(str(file), module, _code(files), files, footprint)


def _import_module(name: str) -> Plugin:
    package = name.partition(".")[0]
    if package == "torch":  # Its version is part of every run's identity already.
        return Plugin(name, importlib.import_module(name), "", (), Footprint(Path()))
    footprint = Footprint(Path.cwd(), package)
    with watching([footprint], importing=True):
        module = importlib.import_module(name)
    file = Path(module.__file__ or "").resolve()
    root = file.parents[name.count(".") + (file.name == "__init__.py")]
    footprint.sources.add(file)
    if is_own(str(file)):
        footprint.move_to(root)
        files = with_imports(footprint.sources, root)
    else:  # An installed package: all of it, and not the libraries beside it.
        files = tuple(sorted((root / package).rglob("*.py"))) or (file,)
    return Plugin(name, module, _code(files), files, footprint)


def _leads_elsewhere(plugin: Plugin) -> bool:
    """Whether an import path now means another of the user's files, as after a change of folder in a notebook."""
    package = plugin.footprint.package
    if package is None or package not in plugin.footprint.modules or (spec := PathFinder.find_spec(package)) is None:
        return False
    return spec.origin != getattr(plugin.footprint.modules[package], "__file__", None)


def load_plugin(where: str, anew: bool) -> Plugin:
    """Imports a module or a .py file, unless the last import is still current.

    Args:
        where: An import path, or the absolute path of a .py file.
        anew: Whether a command is beginning, so that a change to anything the plug-in has read calls for a new
            import. Otherwise only an edit to the user's own source does.
    """
    plugin = _loaded.get(where)
    # An installed package may have thousands of files, so it is looked at only as a command begins.
    is_edited = plugin and plugin.files and (anew or plugin.footprint.modules) and plugin.code != _code(plugin.files)
    if plugin is None or is_edited or (anew and (_leads_elsewhere(plugin) or not plugin.footprint.is_current())):
        if where.endswith(".py") and not Path(where).is_file():
            raise InputError(f"no file at {where}. Paths are relative to the recipe.")
        importlib.invalidate_caches()
        try:
            plugin = _loaded[where] = _import_file(Path(where)) if where.endswith(".py") else _import_module(where)
        except (Exception, SystemExit) as error:
            if isinstance(error, ModuleNotFoundError) and f"{where}.".startswith(f"{error.name}."):
                raise InputError(f"no module '{error.name}' is installed. For a file, write ./file.py:Class.") from None
            raise InputError(f"importing {where} failed:\n{user_traceback(error)}") from None
    return plugin


def forget_plugins() -> None:
    _loaded.clear()


def loaded_plugin(where: str) -> Plugin | None:
    """The last import, whatever has happened to its files since."""
    return _loaded.get(where)
