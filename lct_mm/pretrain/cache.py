"""The teacher's outputs on disk, filled in as they are first needed."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor


class OutputCache:
    """A sparse file with one row of fp16 numbers for each crop. Processes can share it."""

    def __init__(self, path: Path, width: int) -> None:
        self.path, self.row_bytes = path, 2 * width
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def get(self, indices: Tensor, inputs: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """The rows at ``indices``. Those still missing are computed from their ``inputs``."""
        offsets = [index * self.row_bytes for index in indices.tolist()]
        rows = np.zeros((len(offsets), self.row_bytes // 2), np.float16)
        with self.path.open('r+b', buffering=0) as file:
            for row, offset in zip(rows, offsets, strict=True):
                file.seek(offset)
                file.readinto(row.data)
            # Zeros at either end mean that the row was never written, or only in part.
            missing = np.flatnonzero(~(rows[:, :4].any(1) & rows[:, -4:].any(1))).tolist()
            if missing:
                rows[missing] = compute(inputs[missing]).half().cpu().numpy()
            for i in missing:
                file.seek(offsets[i])
                file.write(rows[i].data)
        return torch.from_numpy(rows).to(inputs.device, torch.float32)
