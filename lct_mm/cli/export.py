"""Write a classifier, one-stage detector or segmenter as ONNX, and check it against PyTorch."""

import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from . import arguments
from .printing import print_scores


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model_arguments(
        parser, f'{arguments.MODEL_HELP}; a config alone gives random weights'
    )
    arguments.add_options_argument(parser)
    arguments.add_output_arguments(parser, "the .onnx file, or OpenVINO's .xml")
    parser.add_argument(
        '--size',
        type=arguments.image_size,
        help='the input size, such as 320 or 333x500 (default: the trained size)',
    )
    parser.add_argument(
        '--batch-size',
        type=arguments.positive_int,
        default=1,
        help="the file's fixed batch size (default: 1)",
    )
    parser.add_argument(
        '--dynamic-batch', action='store_true', help='let the file take any batch size'
    )
    parser.add_argument(
        '--no-nms',
        dest='nms',
        action='store_false',
        help="output a detector's candidate boxes without NMS, as OpenCV's dnn needs",
    )
    parser.add_argument(
        '--int8',
        type=Path,
        metavar='FOLDER',
        help='quantise to int8, calibrating on the images in this folder',
    )
    parser.add_argument(
        '--force', action='store_true', help='write int8 even if most of the accuracy is lost'
    )
    parser.add_argument('--score', action='store_true', help='score the ONNX model on its test set')
    parser.add_argument('--data-root', type=Path, help="the dataset's folder, for --score")


def run(args: Namespace) -> None:
    """Export the model, and print what was written and how it compares with PyTorch."""
    from ..apis.export import export

    report = export(**vars(args))
    weights = '' if report.trained else ', with random weights'
    weights_file = args.out.with_suffix('.bin') if args.out.suffix == '.xml' else args.out
    print(f'Wrote {args.out} ({weights_file.stat().st_size / 1e6:.1f} MB{weights}).')
    shape = '×'.join(str(length or 'N') for length in report.input_shape)
    print(
        f'It takes a {shape} image (RGB, 0 to 255, float32) and gives {", ".join(report.outputs)}.'
    )
    difference = f'{report.difference:.1e}'
    print(f'In fp32, it differs from PyTorch by at most {difference} of the largest output.')
    if report.agreement:
        fraction, images = report.agreement
        if math.isnan(fraction):
            print(
                f'Nothing was detected in the {images} held-out images, so int8 could not be '
                'judged.'
            )
        else:
            print(f"On {images} held-out images, {fraction:.1%} of int8's predictions match fp32.")
    for precision, scores in report.scores.items():
        print_scores(f'Scores in {precision}:', scores)
