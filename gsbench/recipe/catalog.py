"""Finds recipes by path or by shipped name."""

from pathlib import Path

from gsbench.core.errors import InputError, suggest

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
        if paths := _recipes_in(folder):
            return paths
    return [find_recipe(reference)]
