"""Controls how this process uses cores and memory. It imports only the standard library."""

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
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_MMAP_MAX = -4

#: The values that glibc reaches by itself in a process that frees large blocks.
USUAL_MALLOC_SETTINGS = {M_TRIM_THRESHOLD: 2**26, M_MMAP_THRESHOLD: 2**25, M_MMAP_MAX: 2**16}
#: The garbage collector's threshold for a full collection. Python's default is 10, and a command's
#: imports stay below this value.
FULL_COLLECTION_THRESHOLD = 500


def limit_spinning() -> None:
    """Make idle OpenMP threads go to sleep sooner. Call this before PyTorch is imported.

    By default they spin for milliseconds. On a busy machine they then take the core from the thread
    that they are waiting for. The user's own environment settings are kept.
    """
    if 'OMP_WAIT_POLICY' not in os.environ:
        os.environ.setdefault('GOMP_SPINCOUNT', '3000')
        os.environ.setdefault('KMP_BLOCKTIME', '0')


@cache
def avoid_full_collections() -> None:
    """Make full garbage collections rare, and skip the one at exit.

    They visit the libraries' millions of objects, during the imports and again at exit, which takes
    a third of a short command's time. Young objects are collected as often as before.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, FULL_COLLECTION_THRESHOLD)
    atexit.register(gc.freeze)


@contextmanager
def keep_freed_memory() -> Iterator[None]:
    """Make glibc keep freed memory for reuse inside the block, and release it afterwards.

    Otherwise each step's activations are returned to the system, which has to zero those pages
    again for the next step. Without glibc this does nothing.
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
    """Return the C library. The first call also arranges to release freed memory before a fork."""
    libc = ctypes.CDLL(None)
    # A forked data worker would keep a copy of the freed memory once a step writes to it again.
    os.register_at_fork(before=lambda: libc.malloc_trim(0))
    return libc


def usable_cores() -> int:
    """Return the number of cores that this process may use, which is at least 1.

    CPU affinity and a container's quota limit it. The processes of a distributed run on one machine
    share the cores equally.
    """
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count() or 1
    )
    quota, period = CPU_QUOTA.read_text().split() if CPU_QUOTA.exists() else ('max', '')
    if quota != 'max':
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return max(1, cores // int(os.environ.get('LOCAL_WORLD_SIZE', 1)))


def peak_memory_bytes() -> int | None:
    """Return this process's peak memory plus its children's private memory, or None off Linux."""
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
    """Return whether the CPU has bf16 instructions. They are detected only on x86 Linux."""
    return CPU_INFO.exists() and bool(re.search(r'\b(avx512|amx)_bf16\b', CPU_INFO.read_text()))
