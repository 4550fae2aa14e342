"""An experiment: which stored runs belong to it, what it found, and what it takes to run it again elsewhere.

For that it holds recipes, versions and the Python source that ran. Of any other file it holds only a name and a hash.
Reading a manifest checks it against these annotations, so a new field needs only a type and a default.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from gsbench.results.findings import ProbeFindings, Tuning
from gsbench.results.record import Membership

FOLDER = "reproduce"
"""Where a report keeps the files."""


def _inside_the_folder(name: str) -> str:
    if "\\" in name or "\0" in name or name[1:2] == ":" or {"", ".", ".."} & set(name.split("/")):
        raise ValueError("must be a relative path that stays in its folder")
    return name


FileName = Annotated[str, AfterValidator(_inside_the_folder)]


@dataclass(frozen=True)
class DataFile:
    """A file or folder that the recipe declares. A report copies it only on request."""

    name: FileName
    source: str
    """A token for where it was, which only its own machine can read."""
    digest: str | None


@dataclass
class Reproduction:
    arguments: list[str]
    """Of gsbench. Those that name one of `recipes` stand for its file."""
    recipes: dict[FileName, str] = field(default_factory=dict)
    found: dict[FileName, str] = field(default_factory=dict)
    """Recipes with the settings that tuning or a probe found."""
    sources: dict[FileName, str] = field(default_factory=dict)
    """The plug-ins' code, as it ran."""
    import_paths: list[FileName] = field(default_factory=list)
    """The folders from which that code is imported by name."""
    working_folder: FileName | None = None
    """Where the command must run, if plug-ins open files by a relative path."""
    data: list[DataFile] = field(default_factory=list)
    undeclared: dict[FileName, str] = field(default_factory=dict)
    """The hash of each other file that plug-ins read, by where it belongs. A name with `*` stands for many."""
    elsewhere: dict[str, str] = field(default_factory=dict)
    """The same for those outside the project, by their bare names."""
    variables: list[str] = field(default_factory=list)
    """Those that the code mentions, and that were set."""
    python: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    """Versions, by the name that pip knows."""


_FileName = Annotated[str, Field(pattern=r"^[^\x00]+$")]


@dataclass
class Member(Membership):
    """One setting of an experiment, and its run on each seed."""

    label: str
    ids: list[str]


@dataclass
class Findings:
    tuning: list[Tuning] = field(default_factory=list)
    probe: ProbeFindings | None = None


@dataclass
class Manifest:
    name: str
    command: str
    recipe: dict[str, Any]
    members: list[Member] = field(default_factory=list)
    families: list[str] = field(default_factory=list)
    """The name prefixes of the files that may hold its runs."""
    files: list[_FileName] | None = None
    """The files that do, once the experiment is complete."""
    outdated: list[str] = field(default_factory=list)
    """Files whose runs have its runs' ids, but were made with other versions of what a plug-in reads."""
    notes: list[str] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    reproduction: Reproduction | None = None
    updated: str = ""
    stem: str = ""
    """The name of its file, which its reports take too."""
