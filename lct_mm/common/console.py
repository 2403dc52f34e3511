"""Limits console output to progress and results. The log file still gets everything."""

import io
import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar

from mmengine.logging import MMLogger

from .library_warnings import LIBRARY_CHATTER

#: Matches the start of each message that is kept off the console.
LOG_FILE_ONLY = re.compile(
    '|'.join(
        (
            r'\s*-+\nSystem environment:',
            'Config:\n',
            'Hooks will be executed',
            'Distributed training is not used',
            'paramwise_options',
            r'\S+ is skipped since its requires_grad',
            r'\S+ is duplicate\. It is skipped',
            r'"(FileClient|HardDiskBackend)" ',
            'Exp name:',
            'Saving checkpoint at',
            r'Evaluating \w+\.\.\.',
            'Converting ground truth to coco format',
            r'\w+_mAP_copypaste',
            'The testing results of the whole dataset is empty',
            'Advance dataloader',
            'Gradient accumulative may',
            'Resumed iteration number is not divisible',
            'The prefix is not set in metric',
            'Image shapes are different in the batch',  # This is harmless before resizing.
            'Printed:\n',
            'The current default scope',
            'per class results:',  # `test` has a table of its own
            r'\n\+-+\+.*\n\| +Class +\|',
        )
    )
)

#: Inside ``quiet``, the function that displays warnings. Other log messages are then not shown.
_show_warning: ContextVar[Callable[[str], object] | None] = ContextVar('show', default=None)


def filter_console(logger: MMLogger) -> None:
    """Make the logger's console handlers drop ``LOG_FILE_ONLY`` messages and obey ``quiet``."""
    for handler in logger.handlers:
        if not isinstance(handler, logging.FileHandler):
            handler.addFilter(_is_for_console)


@contextmanager
def quiet(show_warning: Callable[[str], object] | None = None) -> Iterator[None]:
    """Inside the block, keep mmengine's log off the console, except for warnings and errors.

    Args:
        show_warning: Displays such a message. By default it is printed to standard error.
    """
    filter_console(MMLogger.get_current_instance())
    token = _show_warning.set(show_warning or (lambda text: print(text, file=sys.stderr)))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings('ignore', LIBRARY_CHATTER)
            yield
    finally:
        _show_warning.reset(token)


@contextmanager
def prints_to_log(logger: MMLogger) -> Iterator[None]:
    """Capture what the block prints, as pycocotools does, and write it to the log file instead."""
    printed = io.StringIO()
    try:
        with redirect_stdout(printed):
            yield
    finally:
        if printed.getvalue():
            logger.info(f'Printed:\n{printed.getvalue().rstrip()}')


@contextmanager
def silence() -> Iterator[None]:
    """Inside the block, discard all standard output, warnings, and log messages up to errors.

    This is for work outside a training or test run, such as building a model only to inspect it.
    """
    level = logging.root.manager.disable
    handlers = list(logging.root.handlers)
    _disable_logging(logging.ERROR)
    try:
        with warnings.catch_warnings(), redirect_stdout(io.StringIO()):
            warnings.simplefilter('ignore')
            yield
    finally:
        _disable_logging(level)
        # A root handler that a library has added would make the user's `basicConfig` do nothing.
        logging.root.handlers[:] = handlers


def _disable_logging(level: int) -> None:
    """Disable log messages up to ``level``, in mmengine's current logger too."""
    logging.disable(level)
    # mmengine's loggers cache which levels are enabled, and only setting a level clears that.
    # This also creates the first logger before the console is redirected, which it would keep.
    logger = MMLogger.get_current_instance()
    logger.setLevel(logger.level)


def _is_for_console(record: logging.LogRecord) -> bool:
    """Return whether the console should print a log record.

    Inside ``quiet`` it never should, and warnings and errors are passed to ``show_warning`` here.
    """
    if LOG_FILE_ONLY.match(message := record.getMessage()):
        return False
    if (show := _show_warning.get()) and record.levelno >= logging.WARNING:
        show(f'warning: {message}')
    return show is None
