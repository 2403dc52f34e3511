"""Train a model."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmengine import Config

from ..adapt.swap import swapped
from ..engine import jobs
from ..engine.config import WORK_DIRS
from ..errors import InputError
from . import shared


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_run_arguments(parser)
    shared.add_swap_arguments(parser, required=False)
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        '--pretrained',
        metavar='CHECKPOINT',
        help='start from these weights: the whole backbone, and whatever else fits',
    )
    start.add_argument(
        '--from-scratch', action='store_true', help='load no weights, whatever the config names'
    )
    parser.add_argument(
        '--resume',
        nargs='?',
        const='auto',
        metavar='CHECKPOINT',
        help="continue a run, by default from the work directory's newest whole checkpoint",
    )
    parser.add_argument(
        '--auto-scale-lr', action='store_true', help='scale the learning rate with the total batch'
    )


def run(args: Namespace) -> None:
    cfg = shared.run_config(args, _with_backbone(args))
    scores = jobs.train(
        cfg,
        pretrained=args.pretrained,
        from_scratch=args.from_scratch,
        resume=args.resume,
        amp=args.amp,
        auto_scale_lr=args.auto_scale_lr,
        launcher=args.launcher,
    ).scores('val')
    shared.print_scores(f'Finished, in {cfg.work_dir}. The last validation:', scores)


def _with_backbone(args: Namespace) -> Config | None:
    if not args.backbone:
        if args.keep_optimizer:
            raise InputError('--keep-optimizer belongs to --backbone. Add that, or leave it out.')
        return None
    draft = swapped(args.config, args.backbone, args.pretrained, args.keep_optimizer)
    source = Path(draft.cfg.filename)
    draft.cfg.work_dir = str(args.work_dir or Path(WORK_DIRS, f'{source.stem}_{args.backbone}'))
    if os.environ.get('RANK', '0') == '0':
        print(*draft.changes, sep='\n')
        print(f'To test or predict, use the config {Path(draft.cfg.work_dir, source.name)}.\n')
    return draft.cfg
