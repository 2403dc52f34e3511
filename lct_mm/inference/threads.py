"""Overlaps the stages of a stream, each of which holds only a few items at a time."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import repeat, takewhile
from typing import Any, TypeVar

T = TypeVar('T')
U = TypeVar('U')


def map_ahead(
    function: Callable[[T], U],
    items: Iterable[T],
    ahead: int,
    workers: int = 1,
    is_large: Callable[[T], bool] = lambda _: False,
) -> Generator[U, None, None]:
    """``map`` in threads. Unlike ``Executor.map``, it takes only ``ahead`` items in advance.

    It takes none in advance of an item that ``is_large``.
    """
    pending: deque[Future[U]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            keep = 0 if is_large(item) else ahead
            while len(pending) > keep:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def prefetch(items: Generator[T, None, None], ahead: int) -> Generator[T, None, None]:
    """Run a generator in a thread."""
    end: Any = object()
    taken = map_ahead(lambda each: next(each, end), repeat(items), ahead)
    with closing(items), closing(taken):
        yield from takewhile(lambda item: item is not end, taken)
