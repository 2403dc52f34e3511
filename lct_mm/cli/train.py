"""Train a model."""

import shlex
from argparse import ArgumentParser, Namespace

from . import arguments
from .printing import print_scores


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('config', help=f'{arguments.CONFIG_HELP}; or a work directory to resume')
    arguments.add_run_arguments(parser)
    arguments.add_swap_arguments(parser, required=False)
    arguments.add_recipe_arguments(parser)
    arguments.add_weights_arguments(parser)
    parser.add_argument(
        '--resume',
        nargs='?',
        const='auto',
        metavar='CHECKPOINT',
        help='continue a run with its own options, by default from its newest whole checkpoint',
    )
    parser.add_argument(
        '--auto-scale-lr',
        action='store_true',
        default=None,
        help='scale the learning rate with the total batch',
    )
    parser.add_argument(
        '--tensorboard', action='store_true', default=None, help='log for TensorBoard too'
    )


def run(args: Namespace) -> None:
    from ..apis.train import train

    result = train(**vars(args), verbose=True)
    print_scores(f'Finished, in {result.work_dir}. The last validation:', result.scores)
    if not result.best_checkpoint:
        return
    score = '' if result.best_score is None else f', with {result.metric} {result.best_score:.3f}'
    folder = shlex.quote(str(result.work_dir))
    print(f'\nThe best checkpoint is {result.best_checkpoint}{score}.')
    if result.curves:
        print(f'The curves are in {result.curves}.')
    print(f'Next: `lct-mm test {folder}`, or `lct-mm predict {folder} IMAGES`.')
