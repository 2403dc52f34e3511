"""Build the augmented VOC set from VOC 2012 and SBD."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rich.progress import track

from ..datasets.prepare_voc_aug import Preparation
from ..errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('dataset', choices=['voc-aug'])
    folders = dict(voc='data/VOCdevkit', sbd='data/benchmark_RELEASE')
    for name, default in folders.items():
        parser.add_argument(name, nargs='?', type=Path, default=default, help=f'default: {default}')
    parser.add_argument('--out-dir', type=Path, default='data/vocaug', help='default: data/vocaug')
    parser.add_argument('--workers', type=int, help='processes (default: one for each core)')


def run(args: Namespace) -> None:
    if args.workers is not None and args.workers < 1:
        raise InputError(f'--workers must be at least 1, not {args.workers}.')
    job = Preparation(args.voc, args.sbd, args.out_dir)
    converted = list(track(job.run(args.workers), 'Converting', total=len(job.pending)))
    print(
        f'{args.out_dir} is ready: {len(job.lists["trainaug"]):,} training and '
        f'{len(job.lists["val"]):,} validation images ({len(converted):,} masks converted now).'
    )
