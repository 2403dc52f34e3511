"""The callback through which long-running work reports its progress."""

from collections.abc import Callable, Iterable

#: Called as ``progress(items, title, total)``. It yields the same items, and may show progress.
Progress = Callable[[Iterable, str, int], Iterable]


def no_progress(items: Iterable, _title: str, _total: int) -> Iterable:
    """Return the items unchanged. This is the ``Progress`` that shows nothing."""
    return items
