"""Measure the size, speed and memory of backbones or whole configs, side by side."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ..bench.speed.options import MODES
from ..common.backbone_names import CLASSIFIERS
from ..common.progress_bar import progress_bar
from . import arguments
from .printing import print_table

#: ``--profile`` prints this many of the slowest operations.
LISTED_OPERATIONS = 8


def add_arguments(parser: ArgumentParser) -> None:
    names = ', '.join(CLASSIFIERS)
    parser.add_argument(
        'models',
        nargs='+',
        help=f'configs, work directories, checkpoints, or the ImageNet classifiers of {names}',
    )
    modes = '; '.join(f'{name}: {meaning}' for name, meaning in MODES.items())
    parser.add_argument(
        '--modes',
        nargs='+',
        choices=MODES,
        metavar='MODE',
        help=f'{modes} (default: plain and deploy; with --train, plain and eager)',
    )
    parser.add_argument(
        '--train', action='store_true', help='time a training step and each of its phases'
    )
    parser.add_argument(
        '--size',
        nargs='+',
        type=arguments.image_size,
        help="input sizes, such as 320 or 800x1344 (default: each model's own)",
    )
    parser.add_argument(
        '--batch-size', type=arguments.positive_int, help='default: 1, or 8 with --train'
    )
    parser.add_argument(
        '--data-root', type=Path, help='with --train, load real batches from this folder'
    )
    arguments.add_precision_argument(parser, 'fp32; with --train, what `train` would choose')
    arguments.add_device_argument(parser)
    parser.add_argument(
        '--threads', type=arguments.positive_int, help='CPU threads (default: one per core)'
    )
    parser.add_argument(
        '--rounds',
        type=arguments.positive_int,
        default=20,
        help='how often each model is timed (default: %(default)s)',
    )
    parser.add_argument(
        '--checkpoint', help="weights to load; a detector's decoding time depends on them"
    )
    arguments.add_options_argument(parser)
    parser.add_argument('--profile', action='store_true', help='show where the time goes')
    parser.add_argument(
        '--json', dest='out', type=Path, metavar='FILE', help='also write the results to this file'
    )
    parser.add_argument('--overwrite', action='store_true', help='replace that file if it exists')


def run(args: Namespace) -> None:
    """Time the models, and print their figures as tables."""
    from ..apis.benchmark import benchmark

    figures = benchmark(**vars(args), progress=progress_bar)
    rows = figures['rows']
    has_plain = any(row['mode'] == 'plain' for row in rows)
    precision = rows[-1]['precision'] or figures['precision']
    note = ' (plain in fp32)' if has_plain and figures['precision'] != 'fp32' else ''
    print(
        f'{"A training step" if args.train else "Inference"} at batch {figures["batch"]} in '
        f'{precision}{note}, {args.rounds} rounds. {figures["machine"]}; '
        f'PyTorch {figures["torch"]}.'
    )
    print_table([_cells(row) for row in rows])
    if args.profile or args.train:
        for row in rows:
            _print_profile(row)


def _print_profile(row: dict[str, Any]) -> None:
    """Print the fraction of the time that each part or phase takes, and the slowest operations."""
    print(f'\n{row["model"]}, {row["mode"]}')
    operations = list(row.get('operations', {}).items())[:LISTED_OPERATIONS]
    for fractions in (row['parts'].items(), operations):
        for name, fraction in fractions:
            print(f'  {fraction:6.1%}  {name}')
        if fractions:
            print()


def _cells(row: dict[str, Any]) -> dict[str, str]:
    """Format one row of measurements as text, by column heading."""
    return {
        'model': row['model'],
        'mode': row['mode'],
        'input': '×'.join(map(str, row['size'])),
        'M params': f'{row["parameters"] / 1e6:.2f}',
        'GMACs': f'{row["macs"] / 1e9:.2f}',
        'ms': f'{row["milliseconds"]:.1f}',
        'quartiles': '{:.1f}-{:.1f}'.format(*row['quartiles']),
        'images/s': f'{row["images_a_second"]:.1f}',
        '× plain': f'{row["times_plain"]:.2f}' if row['times_plain'] else '',
        'peak MB': '' if row['peak_bytes'] is None else f'{row["peak_bytes"] / 1e6:.0f}',
    }
