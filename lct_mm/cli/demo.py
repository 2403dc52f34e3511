"""Train a classifier, a detector and a segmenter on generated shapes, and show the results."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from . import arguments

#: The metrics that the table shows, and how each is formatted.
SCORE_FORMATS = {
    'accuracy/top1': 'top-1 {:.1f}',
    'coco/bbox_mAP': 'mAP {:.3f}',
    'coco/bbox_mAP_50': 'mAP50 {:.3f}',
    'mIoU': 'mIoU {:.1f}',
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        '--work-dir',
        type=Path,
        default='work_dirs/demo',
        help='the folder for data and results; a stopped demo resumes (default: %(default)s)',
    )
    arguments.add_device_argument(parser)
    arguments.add_precision_argument(parser, 'bf16 where it is faster')


def run(args: Namespace) -> None:
    """Train the demo's models on generated shapes, and print their scores and pictures' paths."""
    from ..apis.demo import run_demo

    table = Table('model', 'held-out score', Column('picture', overflow='fold'))
    for outcome in run_demo(**vars(args)):
        scores = [
            SCORE_FORMATS[name].format(score)
            for name, score in outcome.scores.items()
            if name in SCORE_FORMATS
        ]
        table.add_row(outcome.stage.name, '\n'.join(scores), Text(str(outcome.picture)))
    Console().print(table)
