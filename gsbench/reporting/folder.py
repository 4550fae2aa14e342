"""Writes a report into its folder, and removes what is left of the one before.

The folder may be that of a paper, with files of the user's own. So the machine remembers which files it wrote, and
removes only those that nobody has changed.
"""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import orjson

from gsbench.core.digest import sha256
from gsbench.core.private import keyed_digest, recall, remember
from gsbench.core.writing import replacing
from gsbench.reporting.reproduction import SCRIPT
from gsbench.results.migration import files_of_a_first_version_report

Content = str | bytes | Path
"""A path is a file to copy."""


def _earlier_files(folder: Path, token: str) -> dict[str, str | None]:
    """By name, each with its hash where that is known."""
    remembered: dict[str, str | None] = orjson.loads(recall(token) or b"{}")
    first_version = files_of_a_first_version_report(folder)
    return remembered | {file.relative_to(folder).as_posix(): None for file in first_version}


def _remove(file: Path, folder: Path) -> None:
    """With the folders that this leaves empty."""
    file.unlink()
    with suppress(OSError):
        for parent in file.relative_to(folder).parents[:-1]:
            (folder / parent).rmdir()


def write_folder(folder: Path, files: Iterable[tuple[str, Content]]) -> None:
    token = keyed_digest(f"the report in {folder.resolve()}")
    known, written = _earlier_files(folder, token), set()
    try:
        for name, content in files:
            with replacing(folder / name) as stream:
                if isinstance(content, Path):
                    with content.open("rb") as original:
                        shutil.copyfileobj(original, stream)
                else:
                    stream.write(content.encode() if isinstance(content, str) else content)
            known[name] = sha256(folder / name)
            written.add(name)
        if SCRIPT in written:
            (folder / SCRIPT).chmod(0o755)
        for name in known.keys() - written:
            file, as_written = folder / name, known.pop(name)
            if file.is_file() and not file.is_symlink() and as_written in (None, sha256(file)):
                _remove(file, folder)
    finally:
        remember(token, orjson.dumps(known))
