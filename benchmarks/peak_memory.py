"""Peak memory of one LcT-Base forward pass on a CPU, against the pixel count. Linux only."""

import multiprocessing
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from lct_mm import LcT

SIZES = ((320, 320), (1024, 1024), (1025, 2049))


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf'{field}:\s+(\d+)', Path('/proc/self/status').read_text())[0])


def reset_peak() -> int:
    """Start measuring the peak, ``VmHWM``, from the resident memory that this returns."""
    Path('/proc/self/clear_refs').write_text('5')
    return resident_bytes('VmRSS')


def in_new_process(function: Callable, *arguments: Any) -> Any:
    with multiprocessing.get_context('spawn').Pool(1) as pool:
        return pool.apply(function, arguments)


@torch.no_grad()
def peak_bytes(height: int, width: int) -> int:
    """How far the pass raises the process's resident memory."""
    model = LcT('base', window_sizes=(8, 4, 2, 1), out_indices=(0, 1, 2, 3)).eval()
    model(torch.randn(1, 3, 65, 65))  # loads the kernels
    image = torch.randn(1, 3, height, width)
    before = reset_peak()
    model(image)
    return resident_bytes('VmHWM') - before


def main() -> None:
    os.environ['MALLOC_MMAP_THRESHOLD_'] = '65536'  # glibc then returns freed tensors at once
    print(f'torch {torch.__version__}\n{"input":>10} {"MB":>6} {"bytes a pixel":>14}')
    for height, width in SIZES:
        peak = in_new_process(peak_bytes, height, width)
        print(f'{f"{height}×{width}":>10} {peak / 1e6:6.0f} {peak / (height * width):14.0f}')


if __name__ == '__main__':
    main()
