"""Check a dataset of your own, and write a config that trains on it."""

import math
import shlex
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from ..common.errors import abbreviate
from ..common.progress_bar import progress_bar
from . import arguments
from .printing import print_table

if TYPE_CHECKING:
    from ..datasets.custom.manifest import Manifest

#: The most examples that are printed for each kind of finding.
MAX_EXAMPLES = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('config', help=arguments.CONFIG_HELP)
    parser.add_argument('--data', type=Path, required=True, help="the dataset's folder")
    arguments.add_output_arguments(parser, 'the config to write, with a contact sheet beside it')
    arguments.add_weights_arguments(parser)
    parser.add_argument(
        '--image-size',
        type=arguments.side,
        metavar='SIDE',
        help="the training input's side in pixels (default: chosen from the images, and at most "
        "the config's own size)",
    )
    parser.add_argument(
        '--augment',
        nargs='+',
        choices=('flip', 'colour', 'crop', 'all'),
        help='the augmentation that keeps your labels correct; for everyday photos, use all',
    )
    parser.add_argument(
        '--classes',
        nargs='+',
        metavar='NAME',
        help='the class names in order, or a .txt file that lists them',
    )
    arguments.add_dataset_arguments(parser)


def run(args: Namespace) -> None:
    """Write the config, and print its recipe and the command that trains it."""
    from ..apis.new import new_config

    recipe = new_config(**vars(args), progress=progress_bar, report=_print_dataset_summary)
    print(f'Wrote {args.out}: {recipe}.\nTrain it with: lct-mm train {shlex.quote(str(args.out))}')


def _print_dataset_summary(manifest: 'Manifest', sheet: Path | None) -> None:
    """Print the dataset's format, splits, image sizes, classes and findings."""
    from ..adapt.dataset.input_size import median_sides
    from ..datasets.formats import FORMATS
    from ..datasets.formats.findings import describe

    train, val = (len(manifest.of(split)) for split in ('train', 'val'))
    label_format = FORMATS[manifest.format].description
    print(f'Found {label_format}: {train:,} training and {val:,} validation images.')
    splits = [split for split, origins in manifest.origins.items() if origins]
    for split in splits:
        print(
            f'  {split:<5} {len(manifest.of(split)):>7,} from {abbreviate(manifest.origins[split])}'
        )
    if sizes := [sample.size for sample in manifest.samples if sample.size]:
        extremes = (min(sizes, key=math.prod), max(sizes, key=math.prod))
        size_range = ' to '.join(dict.fromkeys(f'{width}×{height}' for height, width in extremes))
        short, long = median_sides(manifest)
        print(f'Sizes: {size_range}; the median sides are {short} and {long}.')
    if manifest.pixel_range:
        black, white = manifest.pixel_range
        print(f'In images of more than 8 bits, {black:g} is black and {white:g} white.')
    if manifest.classes:
        print()
        print_table(_class_rows(manifest, splits))
    for sentence in describe(manifest.findings, MAX_EXAMPLES):
        print(f'\n{sentence}')
    if sheet:
        print(f'\nWrote {sheet}. Check that its labels lie on their objects.')


def _class_rows(manifest: 'Manifest', splits: list[str]) -> list[dict[str, str]]:
    """Return a table row for each class, with its number of images in each split.

    The row also counts the class's pixels if the labels are masks, or its instances if boxes.
    """
    class_names = dict(enumerate(manifest.classes))
    # Both counters are keyed by (split, class name).
    image_counts: Counter[tuple] = Counter()
    label_counts: Counter[tuple] = Counter()
    for sample in manifest.samples:
        in_sample: Counter[str | None] = Counter(
            instance.name for instance in sample.instances if not instance.ignored
        )
        for pixel_value, count in sample.pixels.items():
            label = manifest.code.table.get(pixel_value, -1)
            in_sample[class_names.get(label)] += count
        for name, count in in_sample.items():
            image_counts[sample.split, name] += 1
            label_counts[sample.split, name] += count

    columns = dict(images=image_counts)
    if any(sample.mask for sample in manifest.samples):
        columns['pixels'] = label_counts
    elif any(instance.box for sample in manifest.samples for instance in sample.instances):
        columns['instances'] = label_counts

    rows = []
    for label, name in class_names.items():
        row = {'#': str(label), 'class': name}
        for split in splits:
            for title, counts in columns.items():
                row[f'{split} {title}'] = f'{counts[split, name]:,}'
        rows.append(row)
    return rows
