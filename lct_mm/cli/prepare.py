"""Build the augmented VOC set from VOC 2012 and SBD."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from . import arguments
from .printing import progress_bar


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('dataset', choices=['voc-aug'])
    folders = dict(voc='data/VOCdevkit', sbd='data/benchmark_RELEASE')
    for name, default in folders.items():
        parser.add_argument(name, nargs='?', type=Path, default=default, help=f'default: {default}')
    parser.add_argument('--out-dir', type=Path, default='data/vocaug', help='default: data/vocaug')
    parser.add_argument(
        '--workers', type=arguments.count, help='processes (default: one for each core)'
    )


def run(args: Namespace) -> None:
    from ..datasets.prepare_voc_aug import Preparation

    job = Preparation(args.voc, args.sbd, args.out_dir)
    converted = list(progress_bar(job.run(args.workers), 'Converting', len(job.pending)))
    print(
        f'{args.out_dir} is ready: {len(job.lists["trainaug"]):,} training and '
        f'{len(job.lists["val"]):,} validation images ({len(converted):,} masks converted now).'
    )
