"""Write a classifier, SSD detector or segmenter as ONNX, and check it against PyTorch."""

import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..engine.config import load_config
from ..errors import InputError
from ..export.job import export
from ..files import check_new
from . import shared


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_config_arguments(parser)
    parser.add_argument('checkpoint', nargs='?', help='a file or URL (default: random weights)')
    shared.add_output_arguments(parser, 'the .onnx file')
    parser.add_argument(
        '--size', type=shared.image_size, help="as 320 or 333x500 (default: the config's)"
    )
    parser.add_argument('--batch-size', type=shared.count, default=1, help='default: 1')
    parser.add_argument(
        '--int8', type=Path, metavar='FOLDER', help='quantise, calibrating on the images there'
    )
    parser.add_argument(
        '--score', action='store_true', help="score the ONNX model on the config's test set"
    )
    parser.add_argument('--data-root', type=Path, help="that dataset's folder")


def run(args: Namespace) -> None:
    if args.data_root and not args.score:
        raise InputError('--data-root is for --score. Add that, or leave it out.')
    report = export(
        load_config(args.config, args.cfg_options, args.data_root),
        args.checkpoint,
        check_new(args.out, ('.onnx',), args.overwrite),
        size=args.size,
        batch=args.batch_size,
        calibration=args.int8,
        score=args.score,
    )
    weights = '' if args.checkpoint else ', with random weights'
    print(f'Wrote {args.out} ({args.out.stat().st_size / 1e6:.1f} MB{weights}).')
    shape = '×'.join(map(str, report.input_shape))
    print(
        f'It takes a {shape} image (RGB, 0 to 255, float32) and gives {", ".join(report.outputs)}.'
    )
    print(f"In fp32, it is within {report.difference:.1e} of PyTorch's largest output.")
    if report.agreement:
        share, images = report.agreement
        print(
            f'Nothing was detected in the {images} held-out images, so int8 could not be judged.'
            if math.isnan(share)
            else f"On {images} held-out images, {share:.1%} of int8's answers are those of fp32."
        )
    for precision, scores in report.scores.items():
        shared.print_scores(f'Scores in {precision}:', scores)
