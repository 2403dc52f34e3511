"""Build the augmented VOC set from VOC 2012 and SBD."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..common.progress_bar import progress_bar
from . import arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('dataset', choices=['voc-aug'], help='the dataset to build')
    parser.add_argument(
        'voc',
        nargs='?',
        type=Path,
        default='data/VOCdevkit',
        help="VOC 2012's folder (default: data/VOCdevkit)",
    )
    parser.add_argument(
        'sbd',
        nargs='?',
        type=Path,
        default='data/benchmark_RELEASE',
        help="SBD's folder (default: data/benchmark_RELEASE)",
    )
    parser.add_argument(
        '--out-dir',
        type=Path,
        default='data/vocaug',
        help='the folder to write (default: %(default)s)',
    )
    parser.add_argument(
        '--workers',
        type=arguments.positive_int,
        help='the number of processes (default: one per core)',
    )


def run(args: Namespace) -> None:
    """Build the VOC-AUG segmentation dataset from VOC and SBD, and print its image counts."""
    from ..datasets.prepare_voc_aug import VOCAugPreparation

    job = VOCAugPreparation(args.voc, args.sbd, args.out_dir)
    converted = list(progress_bar(job.run(args.workers), 'Converting', len(job.pending)))
    print(
        f'{args.out_dir} is ready: {len(job.lists["trainaug"]):,} training and '
        f'{len(job.lists["val"]):,} validation images ({len(converted):,} masks converted now).'
    )
