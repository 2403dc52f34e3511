"""The error for mistakes in a user's input, and helpers that build its messages."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """A problem that the user can fix, such as a wrong argument, config, dataset or checkpoint.

    The message is one line: the cause, then the remedy. The ``lct-mm`` command prints it without a
    traceback, unless the environment variable ``LCT_DEBUG`` is set. It is a ``ValueError``, and
    takes the same arguments.

    Example:
        >>> try:
        ...     LcT(output_stride=4)
        ... except InputError as error:
        ...     print(error)
        output_stride must be one of 8, 16, 32, not 4.
    """


#: The errors that reading a parsed file's content raises, if its structure is not as expected.
MALFORMED_CONTENT_ERRORS = (AttributeError, LookupError, TypeError, ValueError)
#: The errors with which OpenMMLab and PyTorch reject a config. Some come from a bare ``assert``.
CONFIG_ERRORS = (
    AssertionError,
    AttributeError,
    ImportError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


@contextmanager
def as_input_error(
    expected: type[Exception] | tuple[type[Exception], ...], cause: str, remedy: str
) -> Iterator[None]:
    """Turn the ``expected`` errors inside the block into an :class:`InputError`.

    Its message is ``'{cause} ({the original error}). {remedy}'``. An ``InputError`` passes
    unchanged.
    """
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
    """Turn a library's rejection of the user's input, inside the block, into an ``InputError``.

    This is like :func:`as_input_error`, except that an error raised directly by this package's code
    passes unchanged: it is a bug, and keeps its traceback.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except expected as error:
        raising_frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
        if raising_frame.f_globals.get('__name__', '').startswith('lct_mm.'):
            raise
        raise _input_error(error, cause, remedy) from error


def _input_error(error: Exception, cause: str, remedy: str) -> InputError:
    return InputError(f'{cause} ({summarize(error)}). {remedy}')


def summarize(error: Exception) -> str:
    """Return an error's type and the start of its message, on one line."""
    detail = ' '.join(str(error).split())[:300].rstrip('.')
    return f'{type(error).__name__}: {detail}'


def abbreviate(names: Sequence[object], limit: int = 3) -> str:
    """Join the first ``limit`` names and count the rest, as in ``'a, b, c and 2 more'``."""
    rest = f' and {len(names) - limit} more' if len(names) > limit else ''
    return ', '.join(map(str, names[:limit])) + rest
