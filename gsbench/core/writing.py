"""Writes files so that a reader sees all of one or none of it."""

import os
import re
import uuid
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from gsbench.core.errors import ExecutionError


def safe_name(text: str) -> str:
    """Users' text as part of a file name, which it cannot lead out of its folder."""
    return re.sub(r"[^\w-]+", "_", text).strip("_-")[:60] or "untitled"


def free_name(pattern: str, taken: Container[str], separator: str = "-") -> str:
    """`pattern` with nothing in its braces, or else the first number that makes it new. `taken` is in lower case."""
    names = (pattern.replace("{}", f"{separator}{number}" if number > 1 else "", 1) for number in count(1))
    return next(name for name in names if name.lower() not in taken)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise ExecutionError(
            f"cannot write {path}: {error.strerror}. What was finished is kept; mend this and run the "
            "same command to go on."
        ) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as stream:
        stream.write(content)
