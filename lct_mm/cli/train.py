"""Train a model."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmengine import Config

from ..adapt.draft import Draft
from ..adapt.swap import swapped
from ..engine import jobs
from ..engine.config import WORK_DIRS, saved_config_path
from ..errors import InputError
from . import shared


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_run_arguments(parser)
    shared.add_swap_arguments(parser, required=False)
    shared.add_tuning_arguments(parser)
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
    parser.add_argument('--tensorboard', action='store_true', help='log for TensorBoard too')


def run(args: Namespace) -> None:
    cfg = _config(args)
    scores = jobs.train(
        cfg,
        pretrained=args.pretrained,
        from_scratch=args.from_scratch,
        resume=args.resume,
        amp=args.amp,
        auto_scale_lr=args.auto_scale_lr,
        tensorboard=args.tensorboard,
        launcher=args.launcher,
    ).scores('val')
    shared.print_scores(f'Finished, in {cfg.work_dir}. The last validation:', scores)


def _config(args: Namespace) -> Config:
    """The config after every flag. What they change is printed."""
    changes, source = [], None
    if args.backbone:
        draft = swapped(args.config, args.backbone, args.pretrained, args.keep_optimizer)
        changes, source = draft.changes, draft.cfg
        source.work_dir = str(Path(WORK_DIRS, f'{Path(source.filename).stem}_{args.backbone}'))
    elif args.keep_optimizer:
        raise InputError('--keep-optimizer belongs to --backbone. Add that, or leave it out.')
    draft = Draft(shared.run_config(args, source))
    shared.tuning(args).apply(draft)
    if (changes := changes + draft.changes) and os.environ.get('RANK', '0') == '0':
        print(*changes, sep='\n')
        if args.backbone or args.image_size:
            saved = saved_config_path(draft.cfg, Path(draft.cfg.work_dir))
            print(f'To test or predict, use the config {saved}.\n')
    return draft.cfg
