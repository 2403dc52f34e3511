"""Score a checkpoint on the config's test set."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..engine import jobs
from . import shared


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_run_arguments(parser)
    parser.add_argument('checkpoint', help='a file or URL')
    parser.add_argument(
        '--out', type=Path, help='save the predictions: a .pkl file, or a folder for masks'
    )
    parser.add_argument('--show-dir', type=Path, help='draw labels and predictions side by side')


def run(args: Namespace) -> None:
    scores = jobs.test(
        shared.run_config(args),
        args.checkpoint,
        out=args.out,
        show_dir=args.show_dir,
        amp=args.amp,
        launcher=args.launcher,
    )
    shared.print_scores(f'Scores of {args.checkpoint}:', scores)
