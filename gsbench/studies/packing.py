"""Gathers the recipes, code and data of an experiment under paths that hold wherever its report is moved."""

import os
import platform
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import gsbench
from gsbench.core.digest import digest_path, files_under
from gsbench.core.recipe_text import recipe_text
from gsbench.core.writing import free_name, safe_name
from gsbench.data.sources import NAMED, DataFinder
from gsbench.loading.registry import Component, resolve
from gsbench.planning.plan import Plan
from gsbench.planning.problems import data_references
from gsbench.recipe.built_in import Kind
from gsbench.recipe.document import Block
from gsbench.recipe.overlay import entries_of, named_block
from gsbench.results.reproduction import DataFile, Reproduction

_LARGEST_COPY = 100_000_000


class Packer:
    def __init__(self, finder: DataFinder) -> None:
        packages = {name: metadata.version(name) for name in ("torch", "numpy", "scipy")}
        self.packed = Reproduction(
            [], python=platform.python_version(), packages={"gsbench": gsbench.__version__, **packages}
        )
        self._finder = finder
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
        """Returns the new name of a plug-in that is a file."""
        if not component.files:
            return None
        if "site-packages" in component.files[0].parts:
            module = component.reference.replace(":", ".").partition(".")[0]
            names = metadata.packages_distributions().get(module, [])
            self.packed.packages |= {name: metadata.version(name) for name in names}
            return None
        file, _, attribute = component.reference.rpartition(":")
        holders = [path.parent for path in component.files]
        if not file.endswith(".py"):
            on_the_path = (Path(entry).resolve() for entry in sys.path)
            holders += sorted(root for root in on_the_path if component.files[0].is_relative_to(root))[-1:]
        root = Path(os.path.commonpath(holders))
        folder = self._code_folders.setdefault(root, free_name("plugins{}", self._code_folders.values()))
        for path in component.files:
            name = f"{folder}/{path.relative_to(root).as_posix()}"
            try:
                self.packed.sources[name] = path.read_bytes().decode()
            except UnicodeDecodeError:
                self.packed.data.append(DataFile(name, str(path), digest_path(path)))
        if file.endswith(".py"):
            return f"./{folder}/{Path(file).relative_to(root).as_posix()}:{attribute}"
        self.packed.import_paths = list(dict.fromkeys([*self.packed.import_paths, folder]))
        return None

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
