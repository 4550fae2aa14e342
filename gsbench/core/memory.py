"""Refuses work that cannot fit, before it is tried."""

import psutil

from gsbench.core.errors import InputError


def require_memory(needed: float, what: str) -> None:
    installed = psutil.virtual_memory().total
    if needed > installed:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.0f} GB, and this machine has {installed / 1e9:,.0f} GB. "
            "Choose a smaller size."
        )
