"""A suite is a YAML list of recipes: paths, shipped names, or recipes written in place."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gsbench.core.errors import InputError, suggest
from gsbench.recipe.catalog import SHIPPED, find_recipe
from gsbench.recipe.document import read_yaml

_SHIPPED = SHIPPED.with_name("suites")


def shipped_suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.yaml"))}


def _find_suite(reference: str) -> Path:
    local, shipped = Path(reference).expanduser(), shipped_suites()
    if local.is_file():
        return local
    if reference in shipped:
        return shipped[reference]
    raise InputError(f"no suite file or shipped suite '{reference}'. {suggest(reference, shipped)}")


def read_suite(reference: str | Path) -> list[Path | Mapping[str, Any]]:
    """The suite's recipes. Paths in it are relative to its file."""
    path = _find_suite(str(reference))
    items = read_yaml(path)
    if not isinstance(items, list) or not items:
        raise InputError(
            f"{path}: a suite is a list of recipes, one a line, as in `- phase` and `- mine.yaml`. "
            "For a single recipe, use --recipe."
        )
    recipes: list[Path | Mapping[str, Any]] = []
    for number, item in enumerate(items, 1):
        if not isinstance(item, str | Mapping):
            raise InputError(f"{path}, item {number}: must be a recipe's name, its path, or the recipe itself.")
        try:
            recipes.append(find_recipe(item, path.parent) if isinstance(item, str) else item)
        except InputError as error:
            raise InputError(f"{path}, item {number}: {error}") from None
    return recipes
