"""What must not travel with results: absolute paths, and hashes from which a short secret could be guessed.

A result holds a token or a keyed hash in their place. The key, and what the tokens stand for, stay in the user's
state folder.
"""

import hmac
import os
import re
import secrets
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_state_path

from gsbench.core.digest import DIGEST_LENGTH
from gsbench.core.errors import ExecutionError
from gsbench.core.writing import write_atomically

_ABSOLUTE_PATH = re.compile(r"""(?<=["'])/(?:[^"'\n/]+/)+|(?<![\w.:/~*)\]…-])/(?:[\w.@+-]+/)+(?=[\w.])""")

GUESSABLE_BYTES = 2**16
"""Less content than this may be a password among known words, which a plain hash would give away."""

lent_key: bytes | None = None
"""On a cluster's worker, the key of the machine that gave the command."""


def _folder() -> Path:
    return user_state_path("gsbench")


@cache
def _key_in(folder: Path) -> bytes:
    """Where nothing can be written, the key lasts for one process. Runs are then computed again, never misread."""
    key = secrets.token_bytes(32)
    draft = folder / secrets.token_hex(8)
    with suppress(OSError):
        if not (folder / "key").exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft.write_bytes(key)
            with suppress(FileExistsError):  # Another command was first.
                os.link(draft, folder / "key")
            draft.unlink()
        return (folder / "key").read_bytes()
    return key


def machine_key() -> bytes:
    return lent_key or _key_in(_folder())


def keyed_digest(text: str) -> str:
    return hmac.new(machine_key(), os.fsencode(text), "sha256").hexdigest()[:DIGEST_LENGTH]


def of_this_machine(digest: str) -> str:
    """Marks a hash that another machine would not find for the same thing."""
    return f"{keyed_digest('')[:6]}.{digest}"


def remember(token: str, content: bytes) -> None:
    with suppress(ExecutionError):
        write_atomically(_folder() / "remembered" / token, content)


def recall(token: str) -> bytes | None:
    if not token.isalnum():
        return None
    try:
        return (_folder() / "remembered" / token).read_bytes()
    except OSError:
        return None


def token_for(path: Path) -> str:
    token = keyed_digest(str(path))
    if recall(token) is None:
        remember(token, bytes(path))
    return token


def path_of(token: str) -> Path | None:
    """None on any other machine."""
    content = recall(token)
    return None if content is None else Path(os.fsdecode(content))


def is_near(path: Path, folder: Path) -> bool:
    """Whether the way from `folder` to `path` stays within one project, and so tells nothing of the machine."""
    if path.anchor != folder.anchor:
        return False
    shared = Path(os.path.commonpath([path, folder]))
    return shared != shared.parent and (shared == folder or not Path.home().is_relative_to(shared))


@cache
def _library_folders() -> tuple[str, str]:
    return sysconfig.get_path("purelib"), sysconfig.get_path("stdlib")


def without_absolute_paths(value: Any) -> Any:
    """A text or a JSON value in which each absolute path starts at the working folder or a package, or is cut off."""
    if isinstance(value, dict):
        return {key: without_absolute_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(without_absolute_paths, value))
    if not isinstance(value, str):
        return value
    for folder in (*_library_folders(), Path.cwd()):
        value = re.sub(rf"(?<![\w.]){re.escape(str(folder))}/", "", value)
    value = _ABSOLUTE_PATH.sub("…/", value)
    home = Path.home()
    return re.sub(rf"({re.escape(str(home))}|…/{re.escape(home.name)})(?![\w.-])", "~", value) if home.name else value
