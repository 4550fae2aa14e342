"""Keeps large tables as they were parsed, so that the next command and every worker skip that work."""

import mmap
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import cast

from gsbench.core.digest import digest, sha256
from gsbench.data.table import Table

_WORTH_KEEPING_BYTES = 2**20
_CACHE_BYTES = 2**31
_WRITER = "table cache"


def _parse(key: str, parse: Callable[[], Table]) -> Table:
    return parse()


def _checksum(path: Path) -> tuple[int, int]:
    """Size and CRC, which tell a user's files apart in a third of the time that a hash takes."""
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return len(content), zlib.crc32(content)


def parsed_once(path: Path, options: object, parse: Callable[[], Table]) -> Table:
    """What `parse` makes of the file at `path`, from the user's cache if it is there.

    The key is the file's content, the `options` that `parse` uses (a JSON value), and the code of the readers.
    """
    if not path.is_file() or path.stat().st_size < _WORTH_KEEPING_BYTES:
        return parse()
    from joblib import Memory
    from platformdirs import user_cache_path

    wait_for_the_cache()
    try:
        memory = Memory(user_cache_path("gsbench") / "tables", verbose=0)
        cached = memory.cache(_parse, ignore=["parse"])
        code = [sha256(file) for file in sorted(Path(__file__).parent.glob("*.py"))]
        key = digest([_checksum(path), options, code])
        if cached.check_call_in_cache(key, parse):
            return cast(Table, cached(key, parse))
    except OSError:  # A cluster's home folder may be read-only.
        return parse()
    table = parse()

    def keep() -> None:
        with suppress(OSError):
            cached(key, lambda: table)
            memory.reduce_size(_CACHE_BYTES)

    threading.Thread(target=keep, name=_WRITER).start()  # The run need not wait for the disk.
    return table


def wait_for_the_cache() -> None:
    """Returns once the tables that were parsed so far are stored. Python does the same before it exits."""
    for thread in threading.enumerate():
        if thread.name == _WRITER:
            thread.join()
