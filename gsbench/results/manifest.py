"""An experiment: which stored runs belong to it, under which labels, and what it found."""

from dataclasses import dataclass, field, fields
from typing import Any

from gsbench.results.record import UnreadableError


@dataclass
class Member:
    label: str
    protocol: str
    target: dict[str, Any] | None
    ids: list[str]
    tuning: str = ""


@dataclass
class Manifest:
    name: str
    command: str
    recipe: dict[str, Any]
    members: list[Member] = field(default_factory=list)
    families: list[str] = field(default_factory=list)
    """The name prefixes of the files that may hold its runs."""
    files: list[str] | None = None
    """The files that do, once the experiment is complete."""
    notes: list[str] = field(default_factory=list)
    findings: dict[str, Any] = field(default_factory=dict)
    updated: str = ""

    @classmethod
    def decode(cls, record: Any) -> "Manifest":
        try:
            known = {item.name: record[item.name] for item in fields(cls)}
            known["members"] = [
                Member(**{item.name: member[item.name] for item in fields(Member) if item.name in member})
                for member in known["members"]
            ]
            if not all(isinstance(known[name], str) for name in ("name", "updated")):
                raise TypeError
        except (KeyError, TypeError):
            raise UnreadableError("its experiment does not have the documented shape") from None
        return cls(**known)
