"""The error that users are meant to read."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """Something that the user can put right. Its message is one line: cause, then remedy."""


#: What taking apart a parsed file raises, if its content has another shape than expected.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
#: The types with which OpenMMLab and PyTorch reject a config, down to a bare ``assert``.
CONFIG_ERRORS = (
    *(AssertionError, AttributeError, ImportError, LookupError),
    *(OSError, RuntimeError, TypeError, ValueError),
)


@contextmanager
def as_input_error(
    expected: type[Exception] | tuple[type[Exception], ...], cause: str, remedy: str
) -> Iterator[None]:
    """Report the ``expected`` errors, which bad input causes, as an :class:`InputError`."""
    try:
        yield
    except InputError:
        raise
    except expected as error:
        raise _input_error(error, cause, remedy) from error


@contextmanager
def library_errors(
    cause: str, remedy: str, expected: tuple[type[Exception], ...] = CONFIG_ERRORS
) -> Iterator[None]:
    """Report a library's rejection of the user's input as an :class:`InputError`.

    An error that this package's own code raised is a bug of ours, and keeps its traceback.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except expected as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get('__name__', '').startswith('lct_mm.'):
            raise
        raise _input_error(error, cause, remedy) from error


def _input_error(error: Exception, cause: str, remedy: str) -> InputError:
    return InputError(f'{cause} ({summarize(error)}). {remedy}')


def summarize(error: Exception) -> str:
    """An error's type and the start of its message, on one line."""
    detail = ' '.join(str(error).split())[:300].rstrip('.')
    return f'{type(error).__name__}: {detail}'


def abbreviate(names: Sequence[object], limit: int = 3) -> str:
    """List the first names and count the rest."""
    rest = f' and {len(names) - limit} more' if len(names) > limit else ''
    return ', '.join(map(str, names[:limit])) + rest
