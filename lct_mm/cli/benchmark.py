"""Measure the size, speed and memory of backbones or whole configs, side by side."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ..bench.speed.options import MODES
from ..common.backbone_names import CLASSIFIERS
from . import arguments
from .printing import print_table, progress_bar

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
        help=f'{modes} (default: plain and deploy, or to train, plain and eager)',
    )
    parser.add_argument('--train', action='store_true', help="time train's step, by phase")
    parser.add_argument(
        '--size',
        nargs='+',
        type=arguments.image_size,
        help="as 320 or 800x1344 (default: each one's)",
    )
    parser.add_argument('--batch-size', type=arguments.count, help='default: 1, or to train, 8')
    parser.add_argument('--data-root', type=Path, help='with --train, load real batches from there')
    arguments.add_precision_argument(parser, 'fp32, or with --train as train chooses')
    arguments.add_device_argument(parser)
    parser.add_argument('--threads', type=arguments.count, help='on a CPU (default: one a core)')
    parser.add_argument('--rounds', type=arguments.count, default=20, help='default: %(default)s')
    parser.add_argument('--checkpoint', help="weights, on which a detector's decoding time depends")
    arguments.add_options_argument(parser)
    parser.add_argument('--profile', action='store_true', help='show where the time goes')
    parser.add_argument(
        '--json', dest='out', type=Path, metavar='FILE', help='also write the figures there'
    )
    parser.add_argument('--overwrite', action='store_true', help='replace that file if it exists')


def run(args: Namespace) -> None:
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
    for row in rows if args.profile or args.train else ():
        print(f'\n{row["model"]}, {row["mode"]}')
        operations = list(row.get('operations', {}).items())[:LISTED_OPERATIONS]
        for fractions in filter(None, (row['parts'].items(), operations)):
            print(*(f'  {fraction:6.1%}  {name}' for name, fraction in fractions), '', sep='\n')


def _cells(row: dict[str, Any]) -> dict[str, str]:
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
