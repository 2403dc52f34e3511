"""Keeps the console to progress and results. The log file gets everything."""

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

#: How the messages start that only the log file gets.
DETAIL = re.compile(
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
            'Image shapes are different in the batch',  # before resizing, which does no harm
            'Printed:\n',
            'The current default scope',
            'per class results:',  # `test` has a table of its own
            r'\n\+-+\+.*\n\| +Class +\|',
        )
    )
)

#: While it is set, it gets the warnings, and the console gets nothing else.
_show_warning: ContextVar[Callable[[str], object] | None] = ContextVar('show', default=None)


def filter_console(logger: MMLogger) -> None:
    for handler in logger.handlers:
        if not isinstance(handler, logging.FileHandler):
            handler.addFilter(_is_for_console)


@contextmanager
def quiet(show_warning: Callable[[str], object] | None = None) -> Iterator[None]:
    """Keep the libraries' logs off the console, but for warnings, which go to standard error."""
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
    """Send to the log file what libraries such as pycocotools ``print``."""
    printed = io.StringIO()
    try:
        with redirect_stdout(printed):
            yield
    finally:
        if printed.getvalue():
            logger.info(f'Printed:\n{printed.getvalue().rstrip()}')


@contextmanager
def silence() -> Iterator[None]:
    """Keep the libraries from narrating work that is not a run."""
    level, handlers = logging.root.manager.disable, list(logging.root.handlers)
    _disable_logging(logging.ERROR)
    try:
        with warnings.catch_warnings(), redirect_stdout(io.StringIO()):
            warnings.simplefilter('ignore')
            yield
    finally:
        _disable_logging(level)
        logging.root.handlers[:] = handlers  # one that a library adds would void `basicConfig`


def _disable_logging(level: int) -> None:
    logging.disable(level)
    # mmengine's loggers cache which levels are enabled, and only setting a level clears that.
    # This also creates the first logger before the console is redirected, which it would keep.
    logger = MMLogger.get_current_instance()
    logger.setLevel(logger.level)


def _is_for_console(record: logging.LogRecord) -> bool:
    if DETAIL.match(message := record.getMessage()):
        return False
    if (show := _show_warning.get()) and record.levelno >= logging.WARNING:
        show(f'warning: {message}')
    return show is None
