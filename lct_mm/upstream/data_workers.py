"""A loader's workers live until the garbage collector finds it, which then waits 5 s for each."""

from typing import Any


def stop_workers(loop: Any) -> None:
    """Stop the workers of a Runner's loop. Its loader starts new ones if it is used again."""
    endless = getattr(getattr(loop, 'dataloader_iterator', None), '_iterator', None)
    for iterator in (loop.dataloader._iterator, endless):
        if hasattr(iterator, '_shutdown_workers'):
            iterator._shutdown_workers()  # type: ignore[union-attr]
    loop.dataloader._iterator = None
