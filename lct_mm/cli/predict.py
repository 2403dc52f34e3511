"""Run a trained model on images, and write pictures and JSON."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..defaults import DEFAULT_SCORE_THR
from ..errors import InputError
from . import arguments
from .printing import progress_bar


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('first', metavar='MODEL', help=arguments.MODEL_HELP)
    parser.add_argument('rest', nargs='+', metavar='IMAGES', help='files, or folders to search')
    arguments.add_options_argument(parser)
    arguments.add_input_size_argument(parser)
    parser.add_argument('--out-dir', type=Path, default='predictions', help='default: predictions')
    parser.add_argument(
        '--score-thr',
        type=float,
        default=DEFAULT_SCORE_THR,
        help='keep detections that score above this (default: %(default)s)',
    )
    parser.add_argument('--device', help='such as cpu or cuda:1 (default: a GPU if there is one)')
    parser.add_argument('--overwrite', action='store_true', help='replace earlier predictions')


def run(args: Namespace) -> None:
    from ..apis.predict import predict
    from ..inference.loading import split_model

    flags = vars(args)
    model, images = split_model([flags.pop('first'), *flags.pop('rest')])
    report = predict(model, images, progress=progress_bar, **flags)
    print(f'Wrote {report.results} and {report.count} pictures, in {report.pictures}.')
    if errors := report.errors:
        raise InputError(f'{len(errors)} unreadable, all named in {report.results}. {errors[0]}')
