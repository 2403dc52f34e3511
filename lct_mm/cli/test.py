"""Score a trained model on its test set, and report what it gets wrong."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..common.progress_bar import progress_bar
from . import arguments
from .printing import print_scores, print_table

#: If there are more classes than this, the table shows only the weakest ones.
MAX_ROWS = 100


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model_arguments(parser)
    arguments.add_run_arguments(parser)
    parser.add_argument('--split', choices=('val', 'test', 'all'), help='the images to score')
    arguments.add_input_size_argument(parser)
    parser.add_argument(
        '--out', type=Path, help='save the predictions: a .pkl file, or a folder for masks'
    )
    parser.add_argument('--show-dir', type=Path, help='draw labels and predictions side by side')
    parser.add_argument(
        '--no-report',
        dest='report',
        action='store_false',
        help='compute only the scores, without the report',
    )
    arguments.add_dataset_arguments(parser, 'how to read --data-root; the same flags as for `new`')


def run(args: Namespace) -> None:
    """Score the model on its test set, and print the scores and the table of classes."""
    from ..analysis.base import labels_weakest_first
    from ..analysis.report import format_cell
    from ..apis.test import test

    result = test(**vars(args), verbose=True, progress=progress_bar)
    if rows := result.per_class:
        print(f'\nThe weakest {MAX_ROWS} of {len(rows):,} classes:' if len(rows) > MAX_ROWS else '')
        shown = (rows[label] for label in sorted(labels_weakest_first(rows)[:MAX_ROWS]))
        print_table([{name: format_cell(value) for name, value in row.items()} for row in shown])
    print_scores(f'Scores of {args.model[-1]}:', result.scores, result.intervals)
    if best := result.best_threshold:
        print(f'\nF1 is best, {best["f1"]:.3f}, with the scores above {best["score"]:.3f}.')
    if result.report:
        print(f'What went wrong, with pictures: {result.report}')
