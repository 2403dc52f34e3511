"""Keeps the console to progress and results. The log file gets everything."""

import io
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from mmengine.logging import MMLogger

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
            r'"(FileClient|HardDiskBackend)" ',
            'Exp name:',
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
        )
    )
)


def filter_console(logger: MMLogger) -> None:
    for handler in logger.handlers:
        if not isinstance(handler, logging.FileHandler):
            handler.addFilter(_is_for_console)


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
    MMLogger.get_current_instance()  # made inside, it would keep the discarded stream
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), redirect_stdout(io.StringIO()):
            warnings.simplefilter('ignore')
            yield
    finally:
        logging.disable(level)


def _is_for_console(record: logging.LogRecord) -> bool:
    return not DETAIL.match(record.getMessage())
