"""Gradient checkpointing that leaves BatchNorm's statistics as a plain step would."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


def recomputed(module: nn.Module, x: Tensor) -> Tensor:
    """Run ``module`` now, and again in the backward pass instead of storing its activations."""
    return checkpoint(
        module,
        x,
        use_reentrant=False,  # the re-entrant kind gives no gradients behind a frozen stage
        context_fn=lambda: (nullcontext(), _scratch_buffers(module)),
    )


@contextmanager
def _scratch_buffers(module: nn.Module) -> Iterator[None]:
    """Let the second run update copies of the statistics, which are then thrown away."""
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
