"""Train several backbones or configs under one recipe, and compare their scores and costs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..common.errors import InputError
from . import arguments
from .printing import print_table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('models', nargs='+', help='configs, or finished work directories')
    parser.add_argument(
        '--backbones',
        nargs='+',
        type=arguments.backbone,
        default=[],
        metavar='NAME',
        help=f'put each of these into the config, in turn: {arguments.BACKBONE_HELP}',
    )
    parser.add_argument(
        '--seeds',
        nargs='+',
        type=arguments.non_negative_int,
        default=[0, 1, 2],
        help='each model is trained once with each seed (default: 0 1 2)',
    )
    parser.add_argument(
        '--out-dir',
        type=Path,
        default='work_dirs/compare',
        help='the folder for runs and tables; a stopped comparison resumes (default: %(default)s)',
    )
    parser.add_argument('--data-root', type=Path, help="the dataset's folder")
    parser.add_argument(
        '--pretrained',
        action='store_true',
        help='start every backbone from its public ImageNet weights, and not from scratch',
    )
    parser.add_argument(
        '--tune-lr',
        action='store_true',
        help='give each model its best learning rate, found on a part of the training images',
    )
    arguments.add_recipe_arguments(parser)
    arguments.add_device_argument(parser)
    arguments.add_precision_argument(parser, 'bf16 for training where that is faster')
    arguments.add_options_argument(parser)


def run(args: Namespace) -> None:
    """Train and score the models, and print their ranking. Raise if any run failed."""
    from ..apis.compare import compare
    from ..bench.compare.tables import cells

    result = compare(**vars(args), announce=_announce)
    for ranking in result.rankings:
        print(f'\n{ranking.title}\n')
        print_table(cells(ranking))
        print(f'\n{ranking.verdict}')
    if len(result.rankings) > 1:
        print('\nThe tables differ in data or protocol, so their scores do not compare.')
    if result.rankings:
        print(result.timing)
        print(f'Wrote comparison.md, .csv, .tex and .json, and the plots, in {args.out_dir}.')
    if failures := result.failures:
        print(*failures[1:], sep='\n')
        raise InputError(f'{len(failures)} of {result.runs} runs failed. {failures[0]}')


def _announce(title: str, work_dir: Path) -> None:
    """Print the title and the work directory of the run that starts next."""
    print(f'{title}: {work_dir}', flush=True)
