"""Run a trained model on images and videos, and write pictures and JSON."""

import signal
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..common.defaults import DEFAULT_SCORE_THR, LABEL_FORMATS, RUNTIMES
from ..common.errors import InputError, abbreviate
from . import arguments
from .printing import progress_bar


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('first', metavar='MODEL', help=f'{arguments.MODEL_HELP}; or an .onnx')
    parser.add_argument('rest', nargs='+', metavar='IMAGES', help='images, videos, or folders')
    arguments.add_options_argument(parser)
    arguments.add_input_size_argument(parser)
    parser.add_argument('--out-dir', type=Path, default='predictions', help='default: predictions')
    parser.add_argument(
        '--score-thr',
        type=float,
        default=DEFAULT_SCORE_THR,
        help='keep detections that score above this (default: %(default)s)',
    )
    arguments.add_device_argument(parser)
    arguments.add_precision_argument(parser)
    parser.add_argument(
        '--runtime', choices=RUNTIMES, help='default: on a CPU, ONNX Runtime for a long job'
    )
    parser.add_argument(
        '--batch-size', type=arguments.count, help='default: what suits the model and the device'
    )
    parser.add_argument(
        '--tile',
        type=arguments.count,
        metavar='SIDE',
        help='search or segment larger images in overlapping squares of this side',
    )
    parser.add_argument(
        '--no-pictures', dest='pictures', action='store_false', help='draw nothing, which is faster'
    )
    parser.add_argument(
        '--labels', choices=LABEL_FORMATS, help='also write the detections as a dataset'
    )
    parser.add_argument('--overwrite', action='store_true', help='replace earlier predictions')


def run(args: Namespace) -> None:
    # An exception closes the videos and writes the labels, which the default action would not.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        _predict(args)
    finally:
        signal.signal(signal.SIGTERM, previous)


def _predict(args: Namespace) -> None:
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
    if legend := [f'#{label} {name}' for label, name in report.numbered.items()]:
        print(f'No installed font has these names, so they are numbered: {abbreviate(legend, 30)}.')
    if report.dataset:
        print(f'The images and their labels are in {report.dataset}.')
    if errors := report.errors:
        raise InputError(f'{len(errors)} unreadable, all named in {report.results}. {errors[0]}')
