"""Runs plug-ins' code with their own helper modules, and notes what it imports, opens and lists.

Python's audit events report each opened file, and the call stack tells whose code asked for it.
"""

import os
import sys
import threading
import time
import traceback
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import source_from_cache
from itertools import takewhile
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from gsbench.loading import packages
from gsbench.loading.footprint import Footprint
from gsbench.loading.places import is_own, own_modules
from gsbench.results.inputs import Kind

_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL
_EVENTS = frozenset(("open", "os.listdir", "os.scandir", "os.rename", "sqlite3.connect"))
# What is read below one of these frames is bookkeeping, whoever called them: caches, source lines, checkpoints.
_NOT_FOR_A_PLUGIN = (
    *(f"gsbench.{name}." for name in ("engine", "loading", "planning", "probing", "studies", "tuning")),
    *("importlib.metadata", "linecache", "tempfile", "torch._dynamo", "torch._inductor"),
)


@dataclass(frozen=True)
class _Watch:
    footprints: Sequence[Footprint]
    hashed_elsewhere: Collection[Path]
    importing: bool
    earlier_threads: Collection[threading.Thread]


_watches: list[_Watch] = []
_added_folders: set[str] = set()


def _owners() -> Sequence[Footprint]:
    """The plug-ins whose code led to this call. A thread that began during the watch works for all of them."""
    watch, owners = _watches[-1], list[Footprint]()
    for frame, _ in traceback.walk_stack(sys._getframe()):
        name, code = str(frame.f_globals.get("__name__")), frame.f_code
        own = [footprint for footprint in watch.footprints if footprint.owns(name)]
        imports_a_library = code.co_name == "<module>" and not own and not is_own(code.co_filename)
        if imports_a_library or (name.startswith(_NOT_FOR_A_PLUGIN) and name != __name__):
            return owners
        owners += own
    return owners if threading.current_thread() in watch.earlier_threads else owners or watch.footprints


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _watches:
        return
    given = arguments[1] if event == "os.rename" else arguments[0]
    if isinstance(given, int):
        return
    kind: Kind = "file"
    if event == "os.rename" or (event == "open" and arguments[2] & _WRITING):
        kind = "output"
    elif event in ("os.listdir", "os.scandir"):
        kind = "listing"
        if str(sys._getframe(1).f_globals.get("__name__")).startswith("importlib"):
            return
    with suppress(OSError, ValueError):  # A bad path is for the plug-in's own call to refuse.
        path = os.fsdecode(given or ".")
        path = source_from_cache(path) if path.endswith(".pyc") else path
        place = Path(path).absolute()
        if is_own(str(place)) and not any(map(place.is_relative_to, _watches[-1].hashed_elsewhere)):
            for owner in _owners():
                owner.opened(kind, path)


@cache
def _listen() -> None:
    """Python cannot remove an audit hook, so it is added once, and only where plug-ins are used."""
    sys.addaudithook(_audit)


class _Environment(os._Environ):  # type: ignore[type-arg]
    """Notes the variables that a plug-in's own code asks for by name."""

    def __getitem__(self, name: str) -> Any:
        frames = (frame.f_code.co_name for frame, _ in traceback.walk_stack(sys._getframe(1)))
        caller = sys._getframe(1 + len(list(takewhile(("get", "getenv", "__contains__").__contains__, frames))))
        for footprint in _watches[-1].footprints if _watches else ():
            if caller.f_globals.get("__name__") in footprint.modules:
                footprint.saw("variable", name)
        return super().__getitem__(name)


class _SourceLoader(SourceFileLoader):
    """Cached bytecode is trusted by size and second, which would hide a quick edit. This never uses it."""

    owners: Sequence[Footprint] = ()

    def get_code(self, fullname: str) -> CodeType:
        for owner in self.owners:
            owner.sources.add(Path(self.path).resolve())
            owner.opened("file", str(Path(self.path).absolute()))
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        for owner in self.owners:
            owner.modules[self.name] = module
        try:
            super().exec_module(module)
        except BaseException:
            for owner in self.owners:
                owner.modules.pop(self.name, None)
            raise


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if not isinstance(finder, _Finder))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if not _watches:
            return spec
        if "." not in name:
            packages.imported_at[name] = time.time()
        is_source = spec is not None and type(spec.loader) is SourceFileLoader and is_own(str(spec.origin))
        owners = _owners() or (_watches[-1].footprints if is_source and _watches[-1].importing else ())
        if spec and is_source and owners:
            spec.loader = loader = _SourceLoader(name, str(spec.origin))
            loader.owners = owners
        for owner in owners:
            if spec is None and owner.modules:  # A helper or package that is optional today may be there tomorrow.
                stem = Path(next(iter(path or ()), owner.root), name.rpartition(".")[2])
                for file in (f"{stem}.py", f"{stem}/__init__.py") if is_own(str(stem)) else ():
                    owner.opened("file", file)
                if "." not in name:
                    owner.saw("package", name)
            owner.imports.add(name.partition(".")[0])
        return spec


@contextmanager
def _replaced(holder: object, name: str, value: object) -> Iterator[None]:
    before = getattr(holder, name)
    setattr(holder, name, value)
    try:
        yield
    finally:
        setattr(holder, name, before)


@contextmanager
def _with_own_modules(footprints: Sequence[Footprint]) -> Iterator[None]:
    """A notebook may hold an older version of a helper, and another plug-in a different helper of the same name."""
    hidden = {name: sys.modules.pop(name) for name in own_modules(dict(sys.modules))}
    for footprint in footprints:
        sys.modules.update(footprint.modules)
    try:
        yield
    finally:
        for name in own_modules(dict(sys.modules)):
            module = sys.modules.pop(name)
            for footprint in footprints:  # A namespace package has no loader that could have told us.
                if any(other == name or other.startswith(f"{name}.") for other in footprint.modules):
                    footprint.modules.setdefault(name, module)
        sys.modules.update(hidden)


@contextmanager
def _with_own_folders(footprints: Sequence[Footprint]) -> Iterator[None]:
    """A file finds the helpers beside it, as a script does, and not those beside another plug-in.

    Afterwards its folder stays last on the path, for the imports of a validator that runs outside any watch.
    """
    folders = [str(footprint.root) for footprint in reversed(footprints) if footprint.package is None]
    _added_folders.update(set(folders) - set(sys.path))
    hidden = [entry for entry in sys.path if entry in _added_folders]
    sys.path[:] = [*folders, *(entry for entry in sys.path if entry not in _added_folders)]
    try:
        yield
    finally:
        for folder in (folder for folder in folders if folder in sys.path):
            sys.path.remove(folder)
        sys.path += [entry for entry in dict.fromkeys([*hidden, *folders]) if entry not in sys.path]


@contextmanager
def watching(
    footprints: Sequence[Footprint], hashed_elsewhere: Collection[Path] = (), importing: bool = False
) -> Iterator[None]:
    """Adds what plug-ins load and read in a block to their footprints.

    Args:
        footprints: One for each plug-in whose code may run.
        hashed_elsewhere: Files and folders that are settings, and so count by content already.
        importing: Whether the block imports the plug-in itself.
    """
    _listen()
    with ExitStack() as stack:
        stack.enter_context(_with_own_folders(footprints))
        stack.enter_context(_with_own_modules(footprints))
        stack.enter_context(_replaced(sys, "dont_write_bytecode", True))
        stack.enter_context(_replaced(os.environ, "__class__", _Environment))
        sys.meta_path.insert(0, finder := _Finder())
        stack.callback(sys.meta_path.remove, finder)
        _watches.append(_Watch(footprints, hashed_elsewhere, importing, threading.enumerate()))
        stack.callback(_watches.pop)
        yield
