"""Train a small detector on generated shapes, score it and draw what it finds."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..engine.demo import run_demo
from . import shared


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        '--work-dir',
        type=Path,
        default='work_dirs/demo',
        help='a demo that was started there is continued (default: %(default)s)',
    )


def run(args: Namespace) -> None:
    scores, picture = run_demo(args.work_dir)
    shared.print_scores('Scores on held-out images:', scores)
    print(f'Detections: {picture}')
