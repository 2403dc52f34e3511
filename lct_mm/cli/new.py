"""Check a dataset of your own, and write a config that trains on it."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import abbreviate
from . import arguments
from .printing import print_table, progress_bar

if TYPE_CHECKING:
    from ..datasets.custom.statistics import DatasetStatistics

LISTED = 10
SPLIT_FLAGS = dict(
    train='to train on, where the dataset leaves that in doubt',
    val='to validate on',
    test='to keep for `test --split test`',
    skip='to leave out',
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('config', help=arguments.CONFIG_HELP)
    parser.add_argument('--data', type=Path, required=True, help="the dataset's folder")
    arguments.add_output_arguments(parser, 'the config to write, with a contact sheet beside it')
    arguments.add_weights_arguments(parser)
    parser.add_argument('--format', help='such as coco or yolo, where the folder holds several')
    parser.add_argument(
        '--labels',
        nargs='+',
        metavar='PATTERN',
        help="the label files, from the dataset's folder, such as 'annotations/instances_*'",
    )
    parser.add_argument(
        '--classes', nargs='+', metavar='NAME', help='the names in order, or a .txt file of them'
    )
    parser.add_argument(
        '--ignore-label', type=arguments.natural, help='a mask value to pass over, besides 255'
    )
    parser.add_argument(
        '--mask-values',
        nargs='+',
        type=arguments.natural,
        metavar='VALUE',
        help="each class's value in the masks, if not 0, 1, 2...",
    )
    parser.add_argument(
        '--mask-threshold',
        type=int,
        metavar='LEVEL',
        help='read masks as black and white, with white from this brightness on',
    )
    for name, meaning in SPLIT_FLAGS.items():
        text = f'the folders, lists or label files {meaning}'
        parser.add_argument(f'--{name}', nargs='+', metavar='PATH', help=text)
    parser.add_argument(
        '--skip-faulty',
        action='store_true',
        help='leave out every image that is missing or cannot be used, also from the scores',
    )


def run(args: Namespace) -> None:
    from ..apis.new import new_config

    recipe = new_config(**vars(args), progress=progress_bar, report=_report)
    print(f'Wrote {args.out}: {recipe}.\nTrain it with: lct-mm train {shlex.quote(str(args.out))}')


def _report(stats: 'DatasetStatistics', kind: str, sheet: Path | None) -> None:
    from ..datasets.formats import FORMATS

    annotations = stats.annotations
    train, val = (len(annotations.of(split)) for split in ('train', 'val'))
    print(f'Found {FORMATS[kind].description}: {train:,} training and {val:,} validation images.')
    splits = [split for split, origins in stats.contents.origins.items() if origins]
    for split in splits:
        origins = abbreviate(stats.contents.origins[split])
        print(f'  {split:<5} {len(annotations.of(split)):>7,} from {origins}')
    if stats.sizes:
        ends = (pick(stats.sizes, key=lambda size: size[0] * size[1]) for pick in (min, max))
        sizes = ' to '.join(dict.fromkeys(f'{width}×{height}' for height, width in ends))
        print('Sizes: {}; the median sides are {} and {}.\n'.format(sizes, *stats.median_size))
    amount = {'segmentation': 'pixels', 'detection': 'instances'}.get(FORMATS[kind].task.name)
    rows = [
        {'#': str(label), 'class': name}
        | {
            f'{split} {title}': f'{counts[split, name]:,}'
            for split in splits
            for title, counts in (('images', stats.images), (amount, stats.amounts))
            if title
        }
        for label, name in enumerate(stats.classes)
    ]
    if rows:
        print_table(rows)
    for finding, names in annotations.findings.items():
        if names:
            print(f'\n{len(names):,} {finding}: {abbreviate(names, LISTED)}.')
    if sheet:
        print(f'\nWrote {sheet}. Check that its labels lie on their objects.')
