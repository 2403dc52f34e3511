"""Sends a batch from a data worker to the training process in a few pieces.

PyTorch sends each tensor through shared memory of its own, which the receiver has to open. A batch
for a detector holds several tensors an image, and a GPU would wait while they are opened.
"""

import io
import pickle
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

#: Larger tensors, such as masks, are quicker through shared memory than through a pipe.
MAX_PICKLED_BYTES = 2**14


class PackingCollate:
    """Wraps a loader's ``collate_fn``, so that a worker sends each batch as a few large pieces.

    The training process receives the ordinary batch, which unpickling restores.
    """

    def __init__(self, collate: Callable[[Any], Any]) -> None:
        self.collate = collate

    def __call__(self, samples: Any) -> '_PackedBatch':
        return _PackedBatch(self.collate(samples))


class _PackedBatch:
    """Pickles as the batch, with its small tensors as bytes and its large tensors in stacks."""

    def __init__(self, batch: Any) -> None:
        content = io.BytesIO()
        packer = _Packer(content)
        packer.dump(batch)
        self.content = content.getvalue()
        self.stacks = {kind: _stack(tensors) for kind, tensors in packer.large.items()}

    def __reduce__(self) -> tuple:
        return _unpack, (self.content, self.stacks)


class _Packer(pickle.Pickler):
    """Pickles a batch with small tensors as NumPy arrays, and collects large ones in ``large``."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        #: The large tensors of each shape and type.
        self.large: dict[tuple, list[Tensor]] = {}

    def persistent_id(self, value: Any) -> tuple | None:
        """Return what to pickle in place of a tensor, or None to pickle the value as usual.

        A small tensor gives ``(None, array)``. A large one gives ``((shape, dtype), index)``.
        """
        if type(value) is not Tensor or value.dtype == torch.bfloat16:  # NumPy has no bf16
            return None
        if value.numel() * value.element_size() <= MAX_PICKLED_BYTES:
            return None, value.numpy()
        kind = tuple(value.shape), value.dtype
        self.large.setdefault(kind, []).append(value)
        return kind, len(self.large[kind]) - 1


def _stack(tensors: list[Tensor]) -> Tensor:
    """Stack tensors of one shape along a new first axis. A single tensor is not copied."""
    # In a worker, PyTorch's own collation stacks straight into shared memory.
    return tensors[0][None] if len(tensors) == 1 else torch.utils.data.default_collate(tensors)


def _unpack(content: bytes, stacks: dict[tuple, Tensor]) -> Any:
    """Rebuild a batch from its pickled ``content`` and the ``stacks`` of its large tensors."""

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, saved: tuple) -> Tensor:
            kind, value = saved
            return torch.from_numpy(value) if kind is None else stacks[kind][value]

    return Unpacker(io.BytesIO(content)).load()
