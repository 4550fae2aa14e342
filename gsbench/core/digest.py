"""Content hashes, which name runs and notice edits."""

import hashlib
from pathlib import Path
from typing import Any

import orjson

DIGEST_LENGTH = 20


def digest_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def digest(value: Any) -> str:
    """Hash of a JSON value, whatever the order of its keys."""
    return digest_bytes(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))


def files_under(path: Path) -> list[Path]:
    """The file itself, or every file in the folder but Python's cached bytecode."""
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.rglob("*") if file.is_file() and file.parent.name != "__pycache__")


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in files_under(path))


def sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest_path(path: Path) -> str:
    """Hash of a file's content, or of a folder's names and contents."""
    return digest([(file.relative_to(path).as_posix(), sha256(file)) for file in files_under(path)])
