"""Gathers the recipes, code and data of an experiment under paths that hold wherever its report is moved."""

import os
import platform
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import gsbench
from gsbench.core.digest import digest_path, files_under
from gsbench.core.recipe_text import recipe_text
from gsbench.core.writing import free_name, safe_name
from gsbench.data.sources import NAMED, DataFinder
from gsbench.loading.places import is_own
from gsbench.loading.registry import Component, resolve
from gsbench.loading.state import place_of
from gsbench.loading.usage import files_used
from gsbench.planning.plan import Plan
from gsbench.planning.problems import data_references
from gsbench.recipe.built_in import Kind
from gsbench.recipe.document import Block
from gsbench.recipe.overlay import entries_of, named_block
from gsbench.results.inputs import PluginInputs
from gsbench.results.reproduction import WORKING, DataFile, Reproduction

_LARGEST_TEXT = 20_000
_LARGEST_COPY = 100_000_000


class Packer:
    """Fills `packed`.

    Args:
        finder: Finds the recipes' data.
        used: What the plug-ins loaded and read during the runs.
    """

    def __init__(self, finder: DataFinder, used: Sequence[PluginInputs]) -> None:
        packages = {name: metadata.version(name) for name in ("torch", "numpy", "scipy")}
        self.packed = Reproduction(
            [], python=platform.python_version(), packages={"gsbench": gsbench.__version__, **packages}
        )
        inputs = [item for plugin in used for item in plugin.inputs]
        self.packed.packages |= {item.name: item.state for item in inputs if item.kind == "package" and item.state}
        self._finder, self._used = finder, used
        self._code_folders: dict[Path, str] = {}

    def add_recipe(self, plan: Plan) -> str:
        """Returns the name of its file."""
        name = self._file_name(plan.name)
        self.packed.recipes[name] = self._portable(plan)
        return name

    def add_found(self, title: str, plan: Plan) -> None:
        self.packed.found[self._file_name(title)] = self._portable(plan)

    def _file_name(self, title: str) -> str:
        return free_name(
            safe_name(title) + "{}.yaml", {name.lower() for name in self.packed.recipes | self.packed.found}
        )

    def _portable(self, plan: Plan) -> str:
        document = dict(plan.document)
        for key in document.keys() & {"problem", "warm_start"}:
            block = named_block(document[key], plan.document.origin_of(key))
            document[key] = self._with_code("problems" if key == "problem" else "optimizers", block)
        for key, (reference, folder) in data_references(plan.document).items():
            if reference not in NAMED:
                document["problem"][key] = self._add_data(self._finder.find(reference, folder))
        document["optimizers"] = [self._with_code("optimizers", entry) for entry in entries_of(plan.document)]
        return recipe_text(document)

    def _with_code(self, kind: Kind, value: Any, outermost: bool = True) -> Any:
        """A copy in which every plug-in has its packed name. Parameter groups name optimizers too."""
        if isinstance(value, list):
            return [self._with_code(kind, item, False) for item in value]
        if not isinstance(value, Block):
            return value
        copy = {key: self._with_code(kind, item, False) for key, item in value.items()}
        for key in ("name", "optimizer") if kind == "optimizers" else ("name",) if outermost else ():
            if isinstance(name := value.get(key), str) and ((outermost and key == "name") or {".", ":"} & set(name)):
                copy[key] = self._add_code(resolve(kind, name, value.origin_of(key).folder)[0]) or name
        return copy

    def _add_code(self, component: Component) -> str | None:
        """Returns the new name of a plug-in that is a file. What it opens by an absolute path stays where it is."""
        is_installed = not component.files or not is_own(str(component.files[0]))
        if is_installed or not (files := files_used(component, self._used)):
            return None
        recorded = [item for used in self._used if used.code == component.code for item in used.inputs]
        beside = set(component.files)
        for item in (item for item in (*component.footprint.files(), *recorded) if item.is_content):
            place = place_of(item.name, item.base, component.footprint.root)
            if item.base == "plugin" and not Path(item.name).is_absolute():
                beside.update(files_under(place))
            elif item.base == "cwd" and ".." not in Path(item.name).parts:
                for path in files.intersection(files_under(place)):
                    self._add_file(f"{WORKING}/{Path(item.name, path.relative_to(place)).as_posix()}", path)
        beside &= files
        root = Path(os.path.commonpath([component.footprint.root, *(path.parent for path in beside)]))
        folder = self._code_folders.setdefault(root, free_name("plugins{}", self._code_folders.values()))
        for path in sorted(beside):
            self._add_file(f"{folder}/{path.relative_to(root).as_posix()}", path)
        if component.file:
            return f"./{folder}/{component.file.relative_to(root).as_posix()}:{component.reference.rpartition(':')[2]}"
        importable = Path(folder, component.footprint.root.relative_to(root)).as_posix()
        self.packed.import_paths = list(dict.fromkeys([*self.packed.import_paths, importable]))
        return None

    def _add_file(self, name: str, path: Path) -> None:
        """Code and small texts are kept as they are now. Anything else is copied when a report is made."""
        size = path.stat().st_size
        if path.suffix == ".py" or size <= _LARGEST_TEXT:
            with suppress(UnicodeDecodeError):
                self.packed.sources[name] = path.read_bytes().decode()
                return
        if all(known.name != name for known in self.packed.data):
            self.packed.data.append(DataFile(name, str(path), digest_path(path) if size <= _LARGEST_COPY else None))

    def _add_data(self, path: Path) -> str:
        for known in self.packed.data:
            if known.source == str(path):
                return known.name
        if sum(file.stat().st_size for file in files_under(path)) > _LARGEST_COPY:
            added = DataFile(path.name, str(path), None)  # The bare name is what --data-dir finds.
        else:
            name = free_name("data{}/" + path.name, {known.name.lower() for known in self.packed.data})
            added = DataFile(name, str(path), digest_path(path))
        self.packed.data.append(added)
        return added.name
