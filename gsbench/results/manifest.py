"""An experiment: which stored runs belong to it, under which labels, and what it found.

Reading a manifest checks it against these annotations, so a new field needs only a type and a default.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from gsbench.results.probe import ProbeFindings
from gsbench.results.reproduction import Reproduction
from gsbench.results.target import Target
from gsbench.results.tuning import Tuning

_FileName = Annotated[str, Field(pattern=r"^[^\x00]+$")]


@dataclass
class Member:
    label: str
    protocol: str
    target: Target | None
    ids: list[str]
    tuning: str = ""
    study: int = 0
    held: dict[str, Any] | None = None
    criterion: str = ""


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
