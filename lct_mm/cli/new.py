"""Check a dataset of your own, and write a config that trains on it."""

import shlex
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from ..common.errors import abbreviate
from . import arguments
from .printing import print_table, progress_bar

if TYPE_CHECKING:
    from ..datasets.custom.manifest import Manifest

LISTED = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('config', help=arguments.CONFIG_HELP)
    parser.add_argument('--data', type=Path, required=True, help="the dataset's folder")
    arguments.add_output_arguments(parser, 'the config to write, with a contact sheet beside it')
    arguments.add_weights_arguments(parser)
    parser.add_argument(
        '--image-size',
        type=arguments.side,
        metavar='SIDE',
        help="to train on (default: it follows the images, up to the config's own)",
    )
    parser.add_argument(
        '--augment',
        nargs='+',
        choices=('flip', 'colour', 'crop', 'all'),
        help='the augmentation that leaves your labels true, which for everyday photos is all',
    )
    parser.add_argument(
        '--classes', nargs='+', metavar='NAME', help='the names in order, or a .txt file of them'
    )
    arguments.add_dataset_arguments(parser)


def run(args: Namespace) -> None:
    from ..apis.new import new_config

    recipe = new_config(**vars(args), progress=progress_bar, report=_report)
    print(f'Wrote {args.out}: {recipe}.\nTrain it with: lct-mm train {shlex.quote(str(args.out))}')


def _report(manifest: 'Manifest', sheet: Path | None) -> None:
    from ..adapt.dataset.input_size import median_sides
    from ..datasets.formats import FORMATS
    from ..datasets.formats.findings import describe

    train, val = (len(manifest.of(split)) for split in ('train', 'val'))
    kind = FORMATS[manifest.format].description
    print(f'Found {kind}: {train:,} training and {val:,} validation images.')
    splits = [split for split, origins in manifest.origins.items() if origins]
    for split in splits:
        print(
            f'  {split:<5} {len(manifest.of(split)):>7,} from {abbreviate(manifest.origins[split])}'
        )
    if sizes := [sample.size for sample in manifest.samples if sample.size]:
        ends = (pick(sizes, key=lambda size: size[0] * size[1]) for pick in (min, max))
        span = ' to '.join(dict.fromkeys(f'{width}×{height}' for height, width in ends))
        print('Sizes: {}; the median sides are {} and {}.'.format(span, *median_sides(manifest)))
    if manifest.pixel_range:
        print(
            'In images of more than 8 bits, {:g} is black and {:g} white.'.format(
                *manifest.pixel_range
            )
        )
    if manifest.classes:
        print()
        print_table(_class_rows(manifest, splits))
    for sentence in describe(manifest.findings, LISTED):
        print(f'\n{sentence}')
    if sheet:
        print(f'\nWrote {sheet}. Check that its labels lie on their objects.')


def _class_rows(manifest: 'Manifest', splits: list[str]) -> list[dict[str, str]]:
    """Return each class's images in each split, with its instances or its pixels."""
    names, images, amounts = dict(enumerate(manifest.classes)), Counter[tuple](), Counter[tuple]()
    for sample in manifest.samples:
        found: Counter[str | None] = Counter(i.name for i in sample.instances if not i.ignored)
        for raw, count in sample.pixels.items():
            found[names.get(manifest.code.table.get(raw, -1))] += count
        images.update((sample.split, name) for name in found)
        amounts.update({(sample.split, name): count for name, count in found.items()})
    columns = dict(images=images)
    if any(sample.mask for sample in manifest.samples):
        columns['pixels'] = amounts
    elif any(instance.box for sample in manifest.samples for instance in sample.instances):
        columns['instances'] = amounts
    return [
        {'#': str(label), 'class': name}
        | {
            f'{s} {title}': f'{counts[s, name]:,}'
            for s in splits
            for title, counts in columns.items()
        }
        for label, name in names.items()
    ]
