"""The present state of a plug-in's inputs: hashes of files, and versions of packages."""

import os
import re
import time
from importlib import metadata
from pathlib import Path

from gsbench.core.digest import digest, digest_bytes, files_under, sha256
from gsbench.results.inputs import Base, Input, Kind

# A file's times are coarse, so an edit just after it was hashed could leave them the same.
_SETTLED_SECONDS = 2.0
_hashes: dict[tuple[int, ...], str] = {}


def file_state(file: Path) -> str | None:
    """A hash of the content, which is read once for as long as the file is unchanged. None if there is no such file."""
    try:
        if not file.is_file():
            return None
        stat = file.stat()
        key = (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        state = _hashes.get(key) or sha256(file)[:20]
    except OSError:
        return None
    if time.time() - max(stat.st_ctime, stat.st_mtime) > _SETTLED_SECONDS:
        _hashes[key] = state
    return state


def version_of(distribution: metadata.Distribution) -> str:
    """Its `version` parses all the metadata, README and all, which takes milliseconds."""
    found = re.search(r"^Version: *(\S+)", distribution.read_text("METADATA") or "", re.MULTILINE)
    return found[1] if found else distribution.version


def place_of(name: str, base: Base, root: Path) -> Path:
    """Where an input's path leads, for a plug-in in the folder `root`."""
    return Path(os.path.normpath((root if base == "plugin" else Path.cwd()) / name))


def state_of(kind: Kind, name: str, base: Base, root: Path) -> str | None:
    """What `Input.state` would be now, for a plug-in in the folder `root`."""
    if kind == "package":
        return next(map(version_of, metadata.distributions(name=name)), None)
    if kind == "variable":
        return digest_bytes(os.fsencode(os.environ[name])) if name in os.environ else None
    path = place_of(name, base, root)
    if kind in ("file", "output"):
        return file_state(path)
    try:
        if kind == "listing":
            return digest(sorted(ascii(item.name) for item in path.iterdir() if item.name != "__pycache__"))
        return digest([(ascii(file.relative_to(path).as_posix()), file_state(file)) for file in files_under(path)])
    except OSError:
        return None


def is_unchanged(item: Input, root: Path) -> bool:
    """Whether a plug-in in the folder `root` would find this input as it was recorded."""
    if item.kind == "output" and item.state is None:
        return True
    return state_of(item.kind, item.name, item.base, root) == item.state
