"""Run a trained model on images and videos, and write pictures and JSON."""

import signal
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..common.defaults import DEFAULT_SCORE_THR, LABEL_FORMATS, RUNTIMES
from ..common.errors import InputError, abbreviate
from ..common.progress_bar import progress_bar
from . import arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('first', metavar='MODEL', help=f'{arguments.MODEL_HELP}; or an .onnx file')
    parser.add_argument('rest', nargs='+', metavar='IMAGES', help='images, videos, or folders')
    arguments.add_options_argument(parser)
    arguments.add_input_size_argument(parser)
    parser.add_argument(
        '--out-dir',
        type=Path,
        default='predictions',
        help='the folder for the results (default: predictions)',
    )
    parser.add_argument(
        '--score-thr',
        type=float,
        default=DEFAULT_SCORE_THR,
        help='keep detections that score above this (default: %(default)s)',
    )
    arguments.add_device_argument(parser)
    arguments.add_precision_argument(parser)
    parser.add_argument(
        '--runtime',
        choices=RUNTIMES,
        help='what runs the network (default: onnx for a long job on a CPU, otherwise pytorch)',
    )
    parser.add_argument(
        '--batch-size',
        type=arguments.positive_int,
        help='how many images run at once (default: chosen for the model and the device)',
    )
    parser.add_argument(
        '--tile',
        type=arguments.positive_int,
        metavar='SIDE',
        help='cut larger images into overlapping squares of this side, to detect or segment',
    )
    parser.add_argument(
        '--no-pictures', dest='pictures', action='store_false', help='draw nothing, which is faster'
    )
    parser.add_argument(
        '--labels', choices=LABEL_FORMATS, help='also write the detections as a dataset'
    )
    parser.add_argument('--overwrite', action='store_true', help='replace earlier predictions')


def run(args: Namespace) -> None:
    """Run the model on the images and videos, and print where the results are."""
    # SIGTERM becomes an exception, so that open videos are closed and the labels are written.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        _predict(args)
    finally:
        signal.signal(signal.SIGTERM, previous)


def _predict(args: Namespace) -> None:
    """Run the prediction, print a summary, and raise an error if any file was unreadable."""
    from ..apis.predict import predict
    from ..inference.loading import split_model

    flags = vars(args)
    model, images = split_model([flags.pop('first'), *flags.pop('rest')])
    report = predict(model, images, progress=progress_bar, notify=print, **flags)
    for path, (name, score) in report.answers.items():
        print(f'{path}: {name} ({score:.2f})')
    print(f'Wrote {report.count:,} results to {report.results}.')
    if report.pictures:
        print(f'The pictures are in {report.pictures}.')
    if report.numbered:
        legend = [f'#{label} {name}' for label, name in report.numbered.items()]
        print(f'No installed font has these names, so they are numbered: {abbreviate(legend, 30)}.')
    if report.dataset:
        print(f'The images and their labels are in {report.dataset}.')
    if errors := report.errors:
        raise InputError(f'{len(errors)} unreadable, all named in {report.results}. {errors[0]}')
