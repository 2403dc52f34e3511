"""Stops a data loader's workers explicitly.

Otherwise they live until the garbage collector frees the loader, which then waits 5 s for each.
"""

from typing import Any


def stop_workers(loop: Any) -> None:
    """Stop the workers of a Runner's loop. Its loader starts new ones if it is used again."""
    infinite_iterator = getattr(getattr(loop, 'dataloader_iterator', None), '_iterator', None)
    for iterator in (loop.dataloader._iterator, infinite_iterator):
        if hasattr(iterator, '_shutdown_workers'):
            iterator._shutdown_workers()  # type: ignore[union-attr]
    loop.dataloader._iterator = None
