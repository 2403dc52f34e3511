"""Runs the stages of a stream in parallel threads, each holding only a few items at a time."""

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
    """Yield ``function(item)`` for each item in order, computing the results in threads.

    Args:
        function: What to apply to each item.
        items: The items. Unlike ``Executor.map``, this does not read them all at once.
        ahead: How many items may be taken beyond the one whose result is yielded next.
        workers: The number of threads.
        is_large: After an item for which this is True, no more are taken until its result has
            been yielded.
    """
    pending: deque[Future[U]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            max_pending = 0 if is_large(item) else ahead
            while len(pending) > max_pending:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def prefetch(items: Generator[T, None, None], ahead: int) -> Generator[T, None, None]:
    """Yield a generator's items, while a thread produces up to ``ahead`` more in advance."""
    end: Any = object()
    taken = map_ahead(lambda generator: next(generator, end), repeat(items), ahead)
    with closing(items), closing(taken):
        yield from takewhile(lambda item: item is not end, taken)
