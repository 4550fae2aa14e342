"""What a plug-in loaded or read while it ran. A stored run is reused only while all of it is unchanged."""

from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["file", "folder", "listing", "output", "package", "variable"]
Base = Literal["plugin", "cwd"]
Role = Literal["problem", "optimizer"]


@dataclass(frozen=True)
class Input:
    kind: Kind
    """A `folder` stands for every file in it, a `listing` for their names, and an `output` is a file that it wrote."""
    name: str
    """A path, or the name of a distribution or an environment variable."""
    state: str | None
    """A hash of the content, or a package's version. None if it was absent, or was only written."""
    base: Base = "plugin"
    """What a relative path starts from: the plug-in's folder or the working folder."""

    @property
    def is_content(self) -> bool:
        """Whether it is a file or a folder that was there, and that the plug-in only read."""
        return self.kind in ("file", "folder") and self.state is not None


@dataclass(frozen=True)
class PluginInputs:
    name: str
    role: Role
    """A warm start's plug-in counts as the problem's, since every optimizer starts from its result."""
    code: str
    inputs: list[Input] = field(default_factory=list)
    reusable: bool = True
    """False if code changed on the disk after Python had loaded it, so that what ran is not known."""
