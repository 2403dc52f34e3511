"""Train a model."""

import shlex
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from datetime import timedelta
from typing import TYPE_CHECKING

from ..common.defaults import DEFAULT_TEACHER
from ..common.errors import InputError
from . import arguments
from .printing import print_scores

if TYPE_CHECKING:
    from ..engine.rehearsal import Projection


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('config', help=f'{arguments.CONFIG_HELP}; or a work directory to resume')
    arguments.add_run_arguments(parser)
    arguments.add_swap_arguments(parser, required=False)
    arguments.add_recipe_arguments(parser)
    arguments.add_weights_arguments(parser)
    parser.add_argument(
        '--unlabelled',
        nargs='+',
        metavar='FOLDER',
        help='folders of photos without labels, on which a classifier also learns from a teacher',
    )
    parser.add_argument(
        '--teacher',
        metavar='NAME',
        help=f'for --unlabelled: a timm model, or a folder with one (default: {DEFAULT_TEACHER})',
    )
    parser.add_argument(
        '--resume',
        nargs='?',
        const='auto',
        metavar='CHECKPOINT',
        help='continue a run with its saved options, by default from its newest intact checkpoint',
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
    parser.add_argument(
        '--compile',
        action=BooleanOptionalAction,
        help='train under torch.compile and CUDA graphs, for long runs on a GPU',
    )
    parser.add_argument(
        '--dry-run',
        action='store_true',
        help="take a few steps, estimate the run's time, memory and disk space, and keep nothing",
    )


def run(args: Namespace) -> None:
    """Train, and print the scores and the best checkpoint, or a dry run's estimates."""
    from ..apis.train import TrainResult, train

    result = train(**vars(args), verbose=True)
    if not isinstance(result, TrainResult):
        _print_projection(result)
        return
    print_scores(f'Finished, in {result.work_dir}. The last validation:', result.scores)
    if not result.best_checkpoint:
        return
    score = '' if result.best_score is None else f', with {result.metric} {result.best_score:.3f}'
    folder = shlex.quote(str(result.work_dir))
    print(f'\nThe best checkpoint is {result.best_checkpoint}{score}.')
    if result.curves:
        print(f'The curves are in {result.curves}.')
    print(f'Next: `lct-mm test {folder}`, or `lct-mm predict {folder} IMAGES`.')


def _print_projection(projection: 'Projection') -> None:
    """Print a dry run's estimates, and raise an ``InputError`` if the disk is too small."""
    from mmengine.dist import is_main_process
    from rich.filesize import decimal

    if not is_main_process():
        return
    total = timedelta(seconds=round(3600 * projection.hours))
    pauses = timedelta(seconds=round(3600 * projection.validation_hours))
    rows = {
        'Time': f'{projection.hours:,.2f} hours ({total})',
        'Steps': f'{projection.steps:,}, of {projection.step_seconds:.3g} seconds each',
        'Validation': f'{pauses} of that time, with saving',
    }
    if projection.gpu_memory_bytes:
        rows['GPU memory'] = f'{decimal(projection.gpu_memory_bytes)} at most, on each GPU'
    if projection.memory_bytes:
        rows['Memory'] = f'{decimal(projection.memory_bytes)} for each process, with its workers'
    needed, free = decimal(projection.disk_bytes), decimal(projection.free_disk_bytes)
    rows['Disk space'] = f'{needed} of checkpoints; {free} is free'
    print('\nThe dry run worked, and kept nothing. The whole run should need:')
    for name, text in rows.items():
        print(f'  {name:<12}{text}')
    if projection.disk_bytes > projection.free_disk_bytes:
        raise InputError(
            'The checkpoints would not fit. Make room, choose another --work-dir, or lower '
            'default_hooks.checkpoint.max_keep_ckpts.'
        )
