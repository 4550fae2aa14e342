"""Streams of tokens: the characters of a text, or files of 16-bit token numbers."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gsbench.core.errors import InputError
from gsbench.problems.data.files import read_text

_CHARACTERS_AT_ONCE = 2**20
_TOKEN = np.dtype("<u2")
# llm.c and modded-nanogpt put a header of 256 int32 before the tokens, and this number first in it.
_HEADER_MARK, _HEADER_BYTES = (20240520).to_bytes(4, "little"), 1024


class Tokens(NamedTuple):
    train: np.ndarray
    validation: np.ndarray | None
    """Only where the data brings its own."""
    vocabulary: int


def read_tokens(path: Path, most: int | None = None) -> Tokens:
    """The tokens of a text file, a .bin file, or a folder with train.bin and perhaps val.bin.

    Args:
        path: The file or folder. Token files are mapped into memory, not loaded.
        most: How many tokens to keep from the start of the training data.
    """
    if not path.is_dir() and path.suffix.lower() != ".bin":
        return _characters(read_text(path)[:most])
    if path.is_dir() and not (path / "train.bin").is_file():
        raise InputError(f"{path} has no train.bin. Give a text file, a .bin file, or a folder with train.bin.")
    train = _mapped(path / "train.bin" if path.is_dir() else path)[:most]
    validation = _mapped(path / "val.bin") if (path / "val.bin").is_file() else None
    largest = max(int(tokens.max()) for tokens in (train, validation) if tokens is not None)
    return Tokens(train, validation, largest + 1)


def _characters(text: str) -> Tokens:
    """Numbered in the order of Unicode, in the narrowest type that holds them."""
    alphabet = [ord(character) for character in sorted(set(text))]
    numbers = np.zeros(sys.maxunicode + 1, np.uint8 if len(alphabet) <= 256 else np.int32)
    numbers[alphabet] = np.arange(len(alphabet))
    codes = np.empty(len(text), numbers.dtype)
    for start in range(0, len(text), _CHARACTERS_AT_ONCE):
        piece = slice(start, start + _CHARACTERS_AT_ONCE)
        codes[piece] = numbers[np.frombuffer(text[piece].encode("utf-32-le"), np.uint32)]
    return Tokens(codes, None, len(alphabet))


def _mapped(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        offset = _HEADER_BYTES if file.read(len(_HEADER_MARK)) == _HEADER_MARK else 0
    size = path.stat().st_size - offset
    if size <= 0 or size % _TOKEN.itemsize:
        raise InputError(f"{path} is not a file of 16-bit tokens. Write it with array.astype('uint16').tofile(path).")
    tokens = np.memmap(path, _TOKEN, "r", offset)
    start = tokens[:4096]
    if len(start) > 64 and start.any() and not start[1::2].any():
        raise InputError(
            f"{path} holds tokens wider than 16 bits: every second value is 0. "
            "Write it with array.astype('uint16').tofile(path)."
        )
    return tokens
