"""Train a model."""

from argparse import ArgumentParser, Namespace

from ..engine import jobs
from . import shared


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_run_arguments(parser)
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
    cfg = shared.run_config(args)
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
