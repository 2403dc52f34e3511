"""How long work reports its progress to whoever called it."""

from collections.abc import Callable, Iterable

#: Takes the items, a title and their number, and yields the items.
Progress = Callable[[Iterable, str, int], Iterable]


def no_progress(items: Iterable, _title: str, _total: int) -> Iterable:
    return items
