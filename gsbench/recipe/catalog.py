"""Finds recipes and suites, by path or by shipped name. A suite is a YAML list of recipes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gsbench.core.errors import InputError, suggest
from gsbench.recipe.document import read_yaml

RecipeSource = str | Path | Mapping[str, Any]
_PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel; beside it in a checkout.
SHIPPED = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "recipes"


def shipped_recipes() -> dict[str, Path]:
    paths = sorted(SHIPPED.rglob("*.yaml"), key=lambda path: (len(path.parts), path))
    return {path.relative_to(SHIPPED).with_suffix("").as_posix(): path for path in paths}


def _recipes_in(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")])


def find_recipe(reference: str, folder: Path = Path()) -> Path:
    local = folder / Path(reference).expanduser()
    shipped = shipped_recipes()
    name = reference.removeprefix("recipes/").removesuffix(".yaml")
    if local.is_file():
        return local
    # A missing `phase.yaml` is the user's own file gone astray, not the shipped one.
    if name in shipped and (reference == name or reference.startswith("recipes/")):
        return shipped[name]
    nearby = [str(Path(reference).with_name(path.name)) for path in _recipes_in(local.parent) if Path(reference).name]
    raise InputError(f"no recipe file or shipped recipe '{reference}'. {suggest(name, [*nearby, *shipped])}")


def find_recipes(reference: str) -> list[Path]:
    """The recipe, or every recipe in the folder."""
    for folder in (Path(reference), SHIPPED / reference.removeprefix("recipes/")):
        paths = _recipes_in(folder)
        if paths:
            return paths
    return [find_recipe(reference)]


_SHIPPED = SHIPPED.with_name("suites")


def shipped_suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.yaml"))}


def _find_suite(reference: str) -> Path:
    local = Path(reference).expanduser()
    shipped = shipped_suites()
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
