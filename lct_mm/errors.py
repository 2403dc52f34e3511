"""The error that users are meant to read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """Something that the user can put right. Its message is one line: cause, then remedy."""


@contextmanager
def blame(cause: str, remedy: str) -> Iterator[None]:
    """Turn a library's complaint about the user's input into an :class:`InputError`.

    OpenMMLab rejects input with any kind of exception, down to a bare ``assert``.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        detail = ' '.join(str(error).split())[:300].rstrip('.')
        raise InputError(f'{cause} ({type(error).__name__}: {detail}). {remedy}') from error


def a_few(names: Sequence[object], limit: int = 3) -> str:
    """List the first names and count the rest."""
    rest = f' and {len(names) - limit} more' if len(names) > limit else ''
    return ', '.join(map(str, names[:limit])) + rest
