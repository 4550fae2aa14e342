"""Refuses work that cannot fit before it is tried, and keeps freed memory for the next step."""

import os
import platform

import psutil

from gsbench.core.errors import InputError


def require_memory(needed: float, what: str) -> None:
    installed = psutil.virtual_memory().total
    if needed > installed:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.0f} GB, and this machine has {installed / 1e9:,.0f} GB. "
            "Choose a smaller size."
        )


def keep_freed_memory() -> None:
    """glibc hands each large block back to the system, and a step then pays to fault it in again."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        import ctypes

        trim_threshold, mmap_max = -1, -4
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_max, 0)
