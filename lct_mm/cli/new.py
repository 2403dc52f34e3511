"""Check a dataset of your own, and write a config that trains on it."""

import shlex
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from rich.progress import track

from ..adapt.draft import Draft
from ..adapt.own_data import RECIPES, fit_to_data
from ..datasets.own.listing import IGNORED
from ..datasets.own.reading import FORMATS, check, read_dataset
from ..datasets.own.sheet import draw_sheet
from ..datasets.own.survey import Survey, survey
from ..datasets.own.tree import SHEET, lines_of
from ..engine.tasks import task_of
from ..errors import InputError, a_few
from ..files import check_new
from . import shared

LISTED = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('config', help=shared.CONFIG_HELP)
    parser.add_argument('--data', type=Path, required=True, help="the dataset's folder")
    shared.add_output_arguments(parser, 'the config to write, with a contact sheet beside it')
    parser.add_argument('--pretrained', metavar='CHECKPOINT', help='start from these weights')
    parser.add_argument('--format', choices=FORMATS, help='where the folder holds several')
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
        '--ignore-label', type=shared.whole, help='a mask value to pass over, besides 255'
    )
    parser.add_argument(
        '--mask-values',
        nargs='+',
        type=shared.whole,
        metavar='VALUE',
        help="each class's value in the masks, if not 0, 1, 2...",
    )


def run(args: Namespace) -> None:
    out = check_new(args.out, ('.py',), args.overwrite)
    # After a refusal there is a sheet and no config, and the next try replaces that sheet.
    sheet = out.with_name(out.stem + SHEET)
    draft = Draft(args.config)
    task_of(draft.cfg)
    formats = RECIPES[draft.cfg.default_scope].formats
    if args.format and args.format not in formats:
        raise InputError(f'This config takes --format {" or ".join(formats)}, not {args.format}.')
    if 'masks' not in formats and (args.ignore_label is not None or args.mask_values):
        raise InputError('--ignore-label and --mask-values are for segmentation. Leave them out.')
    classes = args.classes
    if classes and len(classes) == 1 and classes[0].lower().endswith('.txt'):
        classes = lines_of(Path(classes[0]))

    root = args.data.expanduser()
    kind, listing = read_dataset(
        root, [args.format] if args.format else formats, args.labels, classes
    )
    progress = partial(track, description='Checking', transient=True)
    found = survey(listing, args.mask_values, args.ignore_label, progress)
    _report(found, kind)
    if found.sizes:
        draw_sheet(found, sheet)
        print(f'\nWrote {sheet}. Check that its labels lie on their objects.')
    check(listing)
    _check_learnable(found, kind)

    usual = [n for n in range(len(found.classes) + 1) if n != args.ignore_label]
    values = None if listing.values == usual[: len(found.classes)] else listing.values
    arguments = dict(
        format=kind, labels=args.labels, mask_values=values, ignore_label=args.ignore_label
    )
    arguments = {name: value for name, value in arguments.items() if value is not None}
    recipe = fit_to_data(draft, found, root, arguments, args.pretrained)
    draft.save(out, 'Its base, on a dataset of your own. The schedule follows max_epochs.')
    print(f'Wrote {out}: {recipe}.\nTrain it with: lct-mm train {shlex.quote(str(out))}')


def _check_learnable(found: Survey, kind: str) -> None:
    learned = {name for split, name in found.amounts if split == 'train'}
    if not learned and found.listing.findings[IGNORED]:
        raise InputError(
            'Every training object is marked as a crowd or as difficult, so none would be learned. '
            'Set iscrowd or difficult to 0.'
        )
    if not learned:
        raise InputError('No training image has a label. Export the labels again.')
    if kind == 'masks' and len(learned) == 1:
        raise InputError(
            f'The training masks hold only {learned.pop()!r}. Save the classes as pixel values, '
            'not as transparency, and check --mask-values.'
        )


def _report(found: Survey, kind: str) -> None:
    listing = found.listing
    train, val = (len(listing.of(split)) for split in ('train', 'val'))
    how = ' (a seeded split, as the data has none)' if listing.split_is_ours else ''
    print(
        f'Found {FORMATS[kind].description}: {train:,} training and {val:,} validation images{how}.'
    )
    if found.sizes:
        ends = (pick(found.sizes, key=lambda size: size[0] * size[1]) for pick in (min, max))
        sizes = ' to '.join(dict.fromkeys(f'{width}×{height}' for height, width in ends))
        print('Sizes: {}; the median sides are {} and {}.\n'.format(sizes, *found.median_size))
    amount = {'masks': 'pixels', 'folders': None}.get(kind, 'instances')
    rows = [
        {'class': name}
        | {
            f'{split} {title}': f'{counts[split, name]:,}'
            for split in ('train', 'val')
            for title, counts in (('images', found.images), (amount, found.amounts))
            if title
        }
        for name in found.classes
    ]
    if rows:
        shared.print_table(rows)
    for finding, names in listing.findings.items():
        if names:
            print(f'\n{len(names):,} {finding}: {a_few(names, LISTED)}.')
