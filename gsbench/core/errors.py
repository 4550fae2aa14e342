"""Errors that reach the user as one message, without a traceback of gsbench's own."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class UnknownNameError(InputError):
    """No optimizer or problem has this name."""


class MissingDataError(InputError):
    """A named data set is not on this machine and could not be fetched."""


class ExecutionError(RuntimeError):
    """The work could not go on: a full disk, a dead worker. What was finished is kept."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    options = list(dict.fromkeys(choices))
    by_lowercase = {option.lower(): option for option in options}
    nearest = get_close_matches(word.lower(), by_lowercase, n=1)
    if nearest:
        return f"Did you mean '{by_lowercase[nearest[0]]}'?"
    return f"Choose from: {', '.join(options)}."
