"""All that one import of a plug-in has loaded and read so far, in this process.

It only grows: a plug-in may keep what it read for one run in a global, and use it in the next.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from gsbench.loading import packages
from gsbench.loading.places import is_own
from gsbench.loading.sources import mentions_in
from gsbench.loading.state import is_unchanged, place_of, state_of
from gsbench.results.inputs import Base, Input, Kind

# More data files than this under one folder are recorded as that folder.
_MOST_FILES_APART = 32


def _folded(inputs: Iterable[Input], root: Path) -> Iterator[Input]:
    by_folder: dict[tuple[Base, tuple[str, ...]], list[Input]] = defaultdict(list)
    for item in inputs:
        parts = Path(item.name).parts
        depth = next((i + 1 for i, part in enumerate(parts[:-1]) if part not in ("..", Path(item.name).anchor)), 0)
        if item.kind in ("file", "listing") and item.state and depth and not item.name.endswith(".py"):
            by_folder[item.base, parts[:depth]].append(item)
        else:
            yield item
    for (base, _), items in by_folder.items():
        folder = Path(os.path.commonpath([item.name for item in items])).as_posix()
        holds_the_project = any(place.is_relative_to(place_of(folder, base, root)) for place in (root, Path.cwd()))
        if len(items) > _MOST_FILES_APART and not holds_the_project and all(is_unchanged(i, root) for i in items):
            yield Input("folder", folder, state_of("folder", folder, base, root), base)
        else:
            yield from items


@dataclass(eq=False)
class Footprint:
    root: Path
    """The folder that the plug-in's paths are relative to."""
    package: str | None = None
    """The installed package that holds the plug-in, if it is in one."""
    sources: set[Path] = field(default_factory=set)
    modules: dict[str, ModuleType] = field(default_factory=dict)
    """The user's modules that were imported for this plug-in alone."""
    imports: set[str] = field(default_factory=set)
    """The other top-level packages that it was seen to look for."""
    _seen: dict[tuple[Kind, str, Base], str | None] = field(default_factory=dict)
    _only_named: dict[tuple[str, Base], str | None] = field(default_factory=dict)
    _written: set[tuple[str, Base]] = field(default_factory=set)
    _modules_when_checked: int = 0
    _is_known: bool = True

    def owns(self, module_name: str) -> bool:
        return module_name in self.modules or module_name.partition(".")[0] == self.package

    def _named(self, path: str) -> tuple[str, Base]:
        """Paths near the plug-in are kept relative to it, so that its folder can move."""
        if not Path(path).is_absolute():
            return Path(os.path.normpath(path)).as_posix(), "cwd"
        is_near = Path(path).anchor == self.root.anchor and not Path.home().is_relative_to(
            os.path.commonpath([path, self.root])
        )
        return Path(os.path.relpath(path, self.root) if is_near else path).as_posix(), "plugin"

    def move_to(self, root: Path) -> None:
        """An import path's folder is known only after the import, which has recorded some files by then."""
        seen, before, self._seen, self.root = self._seen, self.root, {}, root
        for (kind, name, base), state in seen.items():
            is_path = base == "plugin" and kind != "variable"
            self._seen[kind, self._named(str(place_of(name, base, before)))[0] if is_path else name, base] = state

    def saw(self, kind: Kind, name: str, base: Base = "plugin") -> None:
        """Records an input as it is now, unless it was met before."""
        if (kind, name, base) not in self._seen:
            self._seen[kind, name, base] = state_of(kind, name, base, self.root)

    def opened(self, kind: Kind, path: str) -> None:
        if kind == "output":
            self._written.add(self._named(path))
        else:
            self.saw(kind, *self._named(path))

    def adopt(self, inputs: Iterable[Input]) -> None:
        """Takes over what an earlier process read for a run that this one resumes."""
        for item in inputs:
            if item.kind != "output":
                self._seen.setdefault((item.kind, item.name, item.base), item.state)

    def _mentioned_files(self) -> set[tuple[str, Base]]:
        """The existing files that its source names. Compiled libraries open theirs unseen, as does `exists()`."""
        found: set[tuple[str, Base]] = set()
        for source in (source for source in self.sources if is_own(str(source))):
            for text in mentions_in(source).texts:
                beside = text if Path(text).is_absolute() else str(source.parent / text)
                for path in (beside, text):
                    if os.path.isfile(path) and is_own(str(Path(path).absolute())):  # noqa: PTH113 (it never raises)
                        found.add((text, "plugin") if Path(text).is_absolute() else self._named(path))
                        break
        return found

    def mentions_only(self, inputs: Sequence[Input]) -> bool:
        """False if a file that its source names has appeared since these inputs were recorded."""
        known = {
            place_of(item.name, item.base, self.root) for item in inputs if item.kind in ("file", "folder", "output")
        }
        places = (place_of(name, base, self.root) for name, base in self._mentioned_files())
        return all(known & {place, *place.parents} for place in places)

    def files(self) -> Iterator[Input]:
        """Its inputs so far, without looking for packages."""
        written = {place_of(name, base, self.root) for name, base in self._written}
        for name, base in self._mentioned_files():
            if ("file", name, base) in self._seen:
                continue
            if place_of(name, base, self.root) in written:
                self._only_named.pop((name, base), None)
                yield Input("output", name, None, base)
            else:
                state = self._only_named.setdefault((name, base), state_of("file", name, base, self.root))
                yield Input("file", name, state, base)
        for (kind, name, base), state in self._seen.items():
            if kind != "file" or (place := place_of(name, base, self.root)) not in written:
                yield Input(kind, name, state, base)
            elif place.exists():  # Otherwise it was a temporary file.
                yield Input("output", name, state, base)

    def _imported_packages(self) -> set[str]:
        named = {name for source in self.sources for level, name in mentions_in(source).imports if not level}
        tops = {
            name.partition(".")[0] for name in (*named, *(self.imports & sys.modules.keys()), self.package or "gsbench")
        }
        return {name for name in tops if not packages.is_counted_elsewhere(name)}

    def _add_packages(self) -> None:
        """Records the versions of its distributions, and whether the loaded code is known to be theirs."""
        distributions = set[str]()
        for package in self._imported_packages():
            files = [] if package in self.modules else packages.loaded_files(package)
            found = packages.distributions_of(package, installed=bool(files))
            distributions.update(found)
            self._is_known &= not packages.changed_since_import(package, files)
            for file in (file for file in files if not found or is_own(str(file))):  # No version speaks for it.
                self.opened("file", str(file))
        versions = packages.versions_with_requirements(distributions)
        self.adopt(Input("package", name, version) for name, version in versions.items())
        self._is_known &= not packages.any_replaced(versions)

    def inputs(self) -> tuple[list[Input], bool]:
        """Everything so far, and whether it is known to describe the code that ran. Call it inside `watching`."""
        if self._modules_when_checked != len(sys.modules):
            self._add_packages()
            self._modules_when_checked = len(sys.modules)
        inputs = _folded(self.files(), self.root)
        return sorted(inputs, key=lambda item: (item.kind, item.base, item.name)), self._is_known

    def is_current(self) -> bool:
        """Whether importing the plug-in again would meet the same inputs."""
        seen = [Input(kind, name, state, base) for (kind, name, base), state in self._seen.items()]
        seen += [Input("file", name, state, base) for (name, base), state in self._only_named.items()]
        has_run = self._modules_when_checked > 0  # Until then, the files that it names have not been looked at.
        written = [Input("output", name, None, base) for name, base in self._written]
        return all(is_unchanged(item, self.root) for item in seen) and (
            not has_run or self.mentions_only(seen + written)
        )
