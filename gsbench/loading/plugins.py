"""Imports a user's class, and finds the source files that decide what it does."""

import ast
import importlib
import importlib.util
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from gsbench.core.digest import digest, digest_bytes, sha256
from gsbench.core.errors import InputError, suggest

_PACKAGE = Path(__file__).resolve().parents[1]
_INSTALLED = [Path(folder).resolve() for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages())]


class Plugin(NamedTuple):
    cls: type
    code: str
    """Hash of `files`."""
    files: tuple[Path, ...]


_loaded: dict[str, tuple[ModuleType, str, tuple[Path, ...]]] = {}
_helper_modules: set[str] = set()


def user_traceback(error: BaseException) -> str:
    """The traceback from the first frame outside gsbench, where there is one."""
    report = traceback.TracebackException.from_exception(error)
    ours = [  # The loop is wrapped by torch.no_grad's `decorate_context`.
        frame.filename.startswith((str(_PACKAGE), "<frozen")) or frame.name == "decorate_context"
        for frame in report.stack
    ]
    if not all(ours):
        del report.stack[: ours.index(False)]
    return "".join(report.format()).rstrip()


def _imported_files(file: Path, root: Path) -> Iterator[Path]:
    """Local files that `file` imports, inside functions too."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            base, names = root, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = file.parents[node.level - 1] if node.level else root
            names = [f"{node.module or ''}.{alias.name}".strip(".") for alias in node.names]
        else:
            continue
        for parts in (name.split(".") for name in names):
            for path in (base.joinpath(*parts[: end + 1]) for end in range(len(parts))):
                yield from (found for found in (path.with_suffix(".py"), path / "__init__.py") if found.is_file())


def _with_imports(files: Iterable[Path], root: Path) -> tuple[Path, ...]:
    found, waiting = set(), list(files)
    while waiting:
        if (file := waiting.pop()) not in found and not file.is_relative_to(_PACKAGE):
            found.add(file)
            waiting += _imported_files(file, root)
    return tuple(sorted(found))


def _code(files: Iterable[Path]) -> str:
    return digest(sorted(sha256(file) for file in files if file.is_file()))


def _local_source(module: ModuleType | None) -> Path | None:
    name = getattr(module, "__dict__", {}).get("__file__")
    if not isinstance(name, str) or not name.endswith(".py") or not (file := Path(name).resolve()).is_file():
        return None
    installed = "site-packages" in file.parts or any(map(file.is_relative_to, [_PACKAGE, *_INSTALLED]))
    return None if installed else file


def _import(where: str) -> tuple[ModuleType, tuple[Path, ...]]:
    # Cached bytecode is trusted by size and second, which would hide a quick edit.
    sys.dont_write_bytecode = True
    for name in _helper_modules:
        sys.modules.pop(name, None)
    _helper_modules.clear()
    importlib.invalidate_caches()
    before = set(sys.modules)
    if where.endswith(".py"):
        file, root = Path(where), Path(where).parent
        module = ModuleType(f"gsbench_plugin_{digest_bytes(where.encode())}")
        module.__file__, sys.modules[module.__name__] = where, module
        sys.path.insert(0, str(root))
        exec(compile(file.read_bytes(), where, "exec", dont_inherit=True), module.__dict__)
    else:
        module = importlib.import_module(where)
        if where.split(".")[0] == "torch":  # Its version is part of every run's identity already.
            return module, ()
        file = Path(module.__file__ or "").resolve()
        root = file.parents[where.count(".") + (file.name == "__init__.py")]
    helpers = {name: source for name in sys.modules.keys() - before if (source := _local_source(sys.modules[name]))}
    _helper_modules.update(helpers.keys() - {module.__name__} if where.endswith(".py") else helpers)
    if not where.endswith(".py") and not _local_source(module):
        # An installed package: all of it, and not the libraries beside it.
        top = root / where.split(".")[0]
        return module, tuple(sorted(top.rglob("*.py"))) if top.is_dir() else (file,)
    files = _with_imports([file, *helpers.values()], root)
    # Helpers that are imported later, inside a function, must be forgotten after an edit too.
    _helper_modules.update(
        ".".join(found.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        for found in files
        if found.is_relative_to(root) and found != file
    )
    return module, files


def load_plugin(where: str, name: str) -> Plugin:
    """The class `name` of a module or a .py file, imported again if its source has changed."""
    if where not in _loaded or _loaded[where][1] != _code(_loaded[where][2]):
        if where.endswith(".py") and not Path(where).is_file():
            raise InputError(f"no file at {where}. Paths are relative to the recipe.")
        try:
            module, files = _import(where)
        except (Exception, SystemExit) as error:
            if isinstance(error, ModuleNotFoundError) and f"{where}.".startswith(f"{error.name}."):
                raise InputError(
                    f"no module '{error.name}' is installed. For a file, write ./file.py:{name}."
                ) from None
            raise InputError(f"importing {where} failed:\n{user_traceback(error)}") from None
        _loaded[where] = (module, _code(files), files)
    module, code, files = _loaded[where]
    if not isinstance(cls := getattr(module, name, None), type):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise InputError(f"{where} has no class '{name}'. {suggest(name, classes)}")
    return Plugin(cls, code, files)
