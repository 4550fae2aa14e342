"""Refuses work that cannot fit before it is tried, and makes memory cheap to get for the next step."""

import ctypes
import mmap
import os
import platform

import psutil

from gsbench.core.errors import InputError

_KEPT_BYTES = 2**30


def require_memory(needed: float, what: str) -> None:
    installed = psutil.virtual_memory().total
    if needed > installed:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.0f} GB, and this machine has {installed / 1e9:,.0f} GB. "
            "Choose a smaller size."
        )


def tune_allocator() -> None:
    """glibc hands each large block back to the system, and a step then pays to fault it in again, page by page."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        libc = ctypes.CDLL(None)
        trim_threshold, mmap_max = -1, -4
        libc.mallopt(trim_threshold, _KEPT_BYTES)
        libc.mallopt(mmap_max, 0)
        _ask_for_huge_pages(libc)


def _ask_for_huge_pages(libc: ctypes.CDLL) -> None:
    """For the next stretch of the heap. It takes no memory until it is used."""
    libc.malloc.restype = ctypes.c_void_p
    size = _KEPT_BYTES // 2
    if start := libc.malloc(size):
        libc.madvise(ctypes.c_void_p(start - start % mmap.PAGESIZE), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))
