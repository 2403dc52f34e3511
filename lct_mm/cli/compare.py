"""Train several backbones or configs under one recipe, and compare their scores and costs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import torch

from ..adapt.stages import BACKBONES, PEERS
from ..bench import comparison, measure, plots, tables
from ..bench.trainings import Training
from ..engine import memory
from ..errors import InputError, a_few
from . import shared

MARKER = '.lct-mm-comparison'


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('models', nargs='+', help='configs, or finished work directories')
    names = [*BACKBONES, *PEERS]
    parser.add_argument(
        '--backbones',
        nargs='+',
        choices=names,
        default=[],
        metavar='NAME',
        help=f'to put into the one config, in turn: {", ".join(names)}',
    )
    parser.add_argument(
        '--seeds', nargs='+', type=shared.whole, default=[0, 1, 2], help='default: 0 1 2'
    )
    parser.add_argument(
        '--out-dir',
        type=Path,
        default='work_dirs/compare',
        help='a comparison that was started there is continued (default: %(default)s)',
    )
    parser.add_argument('--data-root', type=Path, help="the dataset's folder")
    shared.add_tuning_arguments(parser)
    shared.add_options_argument(parser)


def run(args: Namespace) -> None:
    folder = args.out_dir
    if folder.exists() and any(folder.iterdir()) and not (folder / MARKER).exists():
        raise InputError(f'{folder} holds other files than a comparison. Give a new --out-dir.')
    changes = shared.tuning(args), args.cfg_options, args.data_root
    trainings = comparison.plan(args.models, args.backbones, args.seeds, folder, *changes)
    if dropped := tables.listed_models(folder) - {each.name for each in trainings}:
        raise InputError(
            f'The tables in {folder} would lose {a_few(sorted(dropped))}. Give those too, or '
            'another --out-dir.'
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()

    def announce(training: Training) -> None:
        number = next(index for index, each in enumerate(trainings, 1) if each is training)
        print(f'Run {number} of {len(trainings)}: {training.work_dir}', flush=True)

    device = 'cuda' if torch.cuda.is_available() else 'cpu'
    rankings, failures = comparison.run(trainings, device, announce)
    failed = [f'{training.work_dir} failed: {_reason(error)}' for training, error in failures]
    if rankings:
        timing = f'Latency is for one image in deploy mode, on {measure.machine(device)}.'
        tables.write_tables(rankings, timing, failed, folder)
        for earlier in folder.glob('comparison_[0-9]*.png'):
            earlier.unlink()
        for number, ranking in enumerate(rankings, 1):
            plots.draw_ranking(ranking, folder / f'comparison_{number}.png')
            print(f'\n{ranking.title}\n')
            shared.print_table(tables.cells(ranking))
            print(f'\n{ranking.verdict}')
        if len(rankings) > 1:
            print('\nThe tables differ in data or protocol, so their scores do not compare.')
        print(f'{timing}\nWrote comparison.md, .csv and .json, and the plots, in {folder}.')
    if failed:
        print(*failed[1:], sep='\n')
        raise InputError(f'{len(failed)} of {len(trainings)} runs failed. {failed[0]}')


def _reason(error: Exception) -> str:
    text = str(error) if isinstance(error, InputError) else repr(error)
    return memory.diagnose(error) or ' '.join(text.split())[-400:]
