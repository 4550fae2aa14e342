"""What it takes to run an experiment again on another machine, as its manifest keeps it."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import AfterValidator

FOLDER = "reproduce"
"""Where a report keeps the files."""
WORKING = "cwd"
"""Holds the files that plug-ins open by a relative path, and is the working folder when there are any."""


def _inside_the_folder(name: str) -> str:
    if "\\" in name or "\0" in name or name[1:2] == ":" or {"", ".", ".."} & set(name.split("/")):
        raise ValueError("must be a relative path that stays in its folder")
    return name


FileName = Annotated[str, AfterValidator(_inside_the_folder)]


@dataclass(frozen=True)
class DataFile:
    """The user's data. It is too large for a manifest, so a report copies it from where it was."""

    name: FileName
    source: str
    digest: str | None
    """None for data that is too large to copy."""


@dataclass
class Reproduction:
    arguments: list[str]
    """Of gsbench. Those that name one of `recipes` stand for its file."""
    recipes: dict[FileName, str] = field(default_factory=dict)
    found: dict[FileName, str] = field(default_factory=dict)
    """Recipes with the settings that tuning or a probe found."""
    sources: dict[FileName, str] = field(default_factory=dict)
    """The plug-ins' code, as it was when the experiment ran."""
    import_paths: list[FileName] = field(default_factory=list)
    """The folders that hold plug-ins which the recipes name as modules."""
    data: list[DataFile] = field(default_factory=list)
    python: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    """Versions, by the name that pip knows."""
