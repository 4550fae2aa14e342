"""What a plug-in's source says without being run: the modules that it imports and the files that it names."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from gsbench.loading.places import PACKAGE

_LONGEST_PATH = 255


@dataclass(frozen=True)
class Mentions:
    imports: list[tuple[int, str]]
    """Each import's number of leading dots and its dotted name, inside functions too."""
    texts: set[str]
    """The string constants that could be paths."""


def _nodes(node: ast.AST) -> Iterator[ast.AST]:
    """All but those under `if __name__ == "__main__"`, which a plug-in never runs."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
        children: Iterable[ast.AST] = node.orelse
    else:
        children = ast.iter_child_nodes(node)
    yield node
    for child in children:
        yield from _nodes(child)


@lru_cache(maxsize=1024)
def _mentions(source: bytes) -> Mentions:
    found = Mentions([], set())
    try:
        nodes = list(_nodes(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):  # A run that imports it reports this.
        return found
    for node in nodes:
        match node:
            case ast.Import(names):
                found.imports.extend((0, alias.name) for alias in names)
            case ast.ImportFrom(module, names, level):
                found.imports.extend((level, f"{module or ''}.{alias.name}".strip(".")) for alias in names)
            case ast.Call(
                ast.Attribute(attr="import_module") | ast.Name("import_module" | "__import__"),
                [ast.Constant(str(name)), *_],
            ) if all(map(str.isidentifier, name.split("."))):
                found.imports.append((0, name))
            case ast.Constant(str(text)) if 0 < len(text) < _LONGEST_PATH and text.isprintable():
                found.texts.add(text)
    return found


def mentions_in(file: Path) -> Mentions:
    return _mentions(file.read_bytes() if file.is_file() else b"")


def _imported_files(file: Path, root: Path) -> Iterator[Path]:
    for level, name in mentions_in(file).imports:
        base, parts = file.parents[min(level, len(file.parents)) - 1] if level else root, name.split(".")
        for path in (base.joinpath(*parts[: end + 1]) for end in range(len(parts))):
            yield from (found for found in (path.with_suffix(".py"), path / "__init__.py") if found.is_file())


def with_imports(files: Iterable[Path], root: Path) -> tuple[Path, ...]:
    """The files, and all under `root` that they import, directly or through each other."""
    found, waiting = set(), list(files)
    while waiting:
        if (file := waiting.pop()) not in found and not file.is_relative_to(PACKAGE):
            found.add(file)
            waiting += _imported_files(file, root)
    return tuple(sorted(found))
