"""Gradient checkpointing that updates BatchNorm's running statistics only once per step."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


def recomputed(module: nn.Module, x: Tensor) -> Tensor:
    """Run ``module`` now, and again in the backward pass instead of storing its activations."""
    return checkpoint(
        module,
        x,
        use_reentrant=False,  # The re-entrant kind gives no gradients after a frozen stage.
        context_fn=lambda: (nullcontext(), _scratch_buffers(module)),
    )


@contextmanager
def _scratch_buffers(module: nn.Module) -> Iterator[None]:
    """Replace the module's buffers with copies inside the block, and restore them afterwards.

    The recomputation then updates only the copies of BatchNorm's running statistics.
    """
    originals = [
        (owner, name, buffer)
        for owner in module.modules()
        for name, buffer in owner.named_buffers(recurse=False)
    ]
    for owner, name, buffer in originals:
        setattr(owner, name, buffer.clone())
    try:
        yield
    finally:
        for owner, name, buffer in originals:
            setattr(owner, name, buffer)
