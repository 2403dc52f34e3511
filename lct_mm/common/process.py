"""How this process uses the machine's cores and memory. It imports no library."""

import atexit
import ctypes
import gc
import math
import multiprocessing
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

CPU_INFO = Path('/proc/cpuinfo')
CPU_QUOTA = Path('/sys/fs/cgroup/cpu.max')
#: glibc's `mallopt` parameters.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4

#: The values that glibc reaches by itself in a process that frees large blocks.
USUAL_MALLOC_SETTINGS = {M_TRIM_THRESHOLD: 2**26, M_MMAP_THRESHOLD: 2**25, M_MMAP_MAX: 2**16}
#: Python's default is 10. The imports of a command stay below this.
FULL_COLLECTION_THRESHOLD = 500


def limit_spinning() -> None:
    """Make the idle threads of a command sleep soon. Call this before PyTorch is imported.

    OpenMP's idle threads spin for milliseconds. On a busy machine they then take the core from
    the very thread that they wait for.
    """
    if 'OMP_WAIT_POLICY' not in os.environ:
        os.environ.setdefault('GOMP_SPINCOUNT', '3000')
        os.environ.setdefault('KMP_BLOCKTIME', '0')


@cache
def avoid_full_collections() -> None:
    """Spare a command the garbage collector's passes over the libraries' millions of objects.

    Those passes, during the imports and again at exit, take a third of a short command's time.
    Young objects are collected as often as before.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, FULL_COLLECTION_THRESHOLD)
    atexit.register(gc.freeze)


@contextmanager
def keep_freed_memory() -> Iterator[None]:
    """Keep freed memory for reuse inside the block, and give it back afterwards.

    glibc would return each step's activations to the system, which clears them again for the next.
    """
    if platform.libc_ver()[0] != 'glibc':
        yield
        return
    libc = _glibc()
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    libc.mallopt(M_MMAP_MAX, 0)
    try:
        yield
    finally:
        for parameter, value in USUAL_MALLOC_SETTINGS.items():
            libc.mallopt(parameter, value)
        libc.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None)
    # A forked data worker would keep a copy of the freed memory once a step writes to it again.
    os.register_at_fork(before=lambda: libc.malloc_trim(0))
    return libc


def usable_cores() -> int:
    """This process's part of the cores that the machine, its affinity and a container allow."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count() or 1
    )
    quota, period = CPU_QUOTA.read_text().split() if CPU_QUOTA.exists() else ('max', '')
    if quota != 'max':
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return max(1, cores // int(os.environ.get('LOCAL_WORLD_SIZE', 1)))


def peak_memory_bytes() -> int | None:
    """Return this process's peak memory, plus what its children hold alone. Linux only."""
    status = Path('/proc/self/status')
    if not status.exists():
        return None
    kilobytes = re.findall(r'^VmHWM:\s+(\d+)', status.read_text(), re.MULTILINE)
    for child in multiprocessing.active_children():
        with suppress(OSError):  # the child may have ended
            pages = Path(f'/proc/{child.pid}/smaps_rollup').read_text()
            kilobytes += re.findall(r'^Private_Dirty:\s+(\d+)', pages, re.MULTILINE)
    return 1024 * sum(map(int, kilobytes))


def cpu_has_bf16() -> bool:
    """Known on x86 Linux only."""
    return CPU_INFO.exists() and bool(re.search(r'\b(avx512|amx)_bf16\b', CPU_INFO.read_text()))
