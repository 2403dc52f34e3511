"""Score a trained model on its test set."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from . import arguments
from .printing import print_scores


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model_arguments(parser)
    arguments.add_run_arguments(parser)
    parser.add_argument('--split', choices=('val', 'test', 'all'), help='the images to score')
    arguments.add_input_size_argument(parser)
    parser.add_argument(
        '--out', type=Path, help='save the predictions: a .pkl file, or a folder for masks'
    )
    parser.add_argument('--show-dir', type=Path, help='draw labels and predictions side by side')


def run(args: Namespace) -> None:
    from ..apis.test import test

    print_scores(f'Scores of {args.model[-1]}:', test(**vars(args)))
