import platform
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import ctypes, re, psutil
from gsbench.core.memory import tune_allocator

before = psutil.Process().memory_info().rss
tune_allocator()
print(psutil.Process().memory_info().rss - before)
block = (ctypes.c_char * 2**26)()
for low, high, flags in re.findall(r"^(\\w+)-(\\w+) .*?^VmFlags:(.*?)$", open("/proc/self/smaps").read(), re.M | re.S):
    if int(low, 16) <= ctypes.addressof(block) < int(high, 16):
        print(flags)
"""


@pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or not Path("/sys/kernel/mm/transparent_hugepage").exists(),
    reason="needs glibc and huge pages",
)
def test_large_blocks_may_get_huge_pages_and_asking_takes_no_memory(monkeypatch):
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)
    grown, *flags = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split()
    assert int(grown) < 2**24
    assert "hg" in flags
