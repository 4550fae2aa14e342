"""What a plug-in loaded or read while it ran. A stored run is reused only while all of it is unchanged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

InputKind = Literal["source", "file", "folder", "data", "package", "variable"]
Base = Literal["plugin", "cwd", "machine"]
Role = Literal["problem", "optimizer"]

ON_ANOTHER_MACHINE = 1e-2
"""How far `agree` must let the first steps differ where processors round differently."""


def agree(first: Sequence[float], second: Sequence[float], tolerance: float = 1e-6) -> bool:
    """Whether two runs' first steps led to the same place."""
    pairs = zip(first, second, strict=True)
    return len(first) == len(second) and all(math.isclose(*pair, rel_tol=tolerance) for pair in pairs)


@dataclass(frozen=True)
class Input:
    kind: InputKind
    """A `folder` stands for the files that match a pattern, and `data` for what is built or declared."""
    name: str
    """A relative path, or the name of a distribution or an environment variable."""
    state: str | None
    """A hash of the content, or a package's version. None if it was absent."""
    base: Base = "plugin"
    """What a path starts from: the plug-in's folder, the working folder, or one that only its machine knows."""


@dataclass(frozen=True)
class PluginInputs:
    name: str
    role: Role
    """A warm start's plug-in counts as the problem's, since every optimizer starts from its result."""
    code: str
    inputs: list[Input] = field(default_factory=list)
    reusable: bool = True
    """False if code changed on the disk after Python had loaded it, so that what ran is not known."""
