"""Measure the size, speed and memory of backbones or whole configs, side by side."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from rich.progress import track

from ..bench import measure, profiling
from ..bench.runs import MODES, PRECISIONS, Setting
from ..bench.subjects import NAMES, subject_for
from ..errors import InputError
from ..files import check_new, written_whole
from . import shared

FORMAT_VERSION = 1
LISTED_OPERATIONS = 8


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        'models', nargs='+', help=f'configs, or the ImageNet classifiers of {", ".join(NAMES)}'
    )
    modes = '; '.join(f'{name}: {meaning}' for name, meaning in MODES.items())
    parser.add_argument(
        '--modes',
        nargs='+',
        choices=MODES,
        metavar='MODE',
        help=f'{modes} (default: plain and deploy, or to train, plain and eager)',
    )
    parser.add_argument('--train', action='store_true', help='time a training step')
    parser.add_argument(
        '--size', nargs='+', type=shared.image_size, help="as 320 or 800x1344 (default: each one's)"
    )
    parser.add_argument('--batch-size', type=shared.count, help='default: 1, or to train, 8')
    parser.add_argument('--precision', choices=PRECISIONS, default='fp32')
    parser.add_argument('--device', help='such as cpu or cuda:1 (default: a GPU if there is one)')
    parser.add_argument('--threads', type=shared.count, help='on a CPU (default: one a core)')
    parser.add_argument('--rounds', type=shared.count, default=20, help='default: %(default)s')
    parser.add_argument('--checkpoint', help="weights, on which a detector's decoding time depends")
    shared.add_options_argument(parser)
    parser.add_argument('--profile', action='store_true', help='show where the time goes')
    parser.add_argument('--json', type=Path, metavar='FILE', help='also write the figures there')
    parser.add_argument('--overwrite', action='store_true', help='replace that file if it exists')


def run(args: Namespace) -> None:
    if args.json:
        check_new(args.json, ('.json',), args.overwrite)
    if args.rounds < 3:
        raise InputError('A spread needs at least 3 --rounds.')
    if args.threads:
        torch.set_num_threads(args.threads)
    device = args.device or ('cuda' if torch.cuda.is_available() else 'cpu')
    how = Setting(device, args.batch_size or (8 if args.train else 1), args.precision, args.train)
    modes = args.modes or ['plain', 'eager' if args.train else 'deploy']
    subjects = [subject_for(name, args.cfg_options, args.checkpoint) for name in args.models]
    entries = measure.benchmark(subjects, args.size or [None], modes, how, args.rounds, _progress)

    about = dict(machine=measure.machine(device), torch=torch.__version__, **asdict(how))
    note = ' (plain in fp32)' if 'plain' in modes and how.precision != 'fp32' else ''
    print(
        f'{"A training step" if how.train else "Inference"} at batch {how.batch} in '
        f'{how.precision}{note}, {args.rounds} rounds. {about["machine"]}; '
        f'PyTorch {torch.__version__}.'
    )
    shared.print_table([_cells(row) for row, _ in entries])
    records = [asdict(row) for row, _ in entries]
    for (row, run), record in zip(entries, records, strict=True) if args.profile else ():
        record['parts'] = profiling.by_part(run, device)
        record['operations'] = profiling.by_operation(run, device)
        print(f'\n{row.model}, {row.mode}')
        operations = list(record['operations'].items())[:LISTED_OPERATIONS]
        for shares in filter(None, (record['parts'].items(), operations)):
            print(*(f'  {share:6.1%}  {name}' for name, share in shares), '', sep='\n')
    if args.json:
        with written_whole(args.json) as partial:
            content = dict(format_version=FORMAT_VERSION, **about, rows=records)
            partial.write_text(json.dumps(content, indent=1))


def _progress(items: Sequence, title: str) -> object:
    return track(items, title, transient=True, auto_refresh=False)  # a thread would disturb timing


def _cells(row: measure.Row) -> dict[str, str]:
    return {
        'model': row.model,
        'mode': row.mode,
        'input': '×'.join(map(str, row.size)),
        'M params': f'{row.parameters / 1e6:.2f}',
        'GMACs': f'{row.macs / 1e9:.2f}',
        'ms': f'{row.milliseconds:.1f}',
        'quartiles': '{:.1f}-{:.1f}'.format(*row.quartiles),
        'images/s': f'{row.images_a_second:.1f}',
        '× plain': f'{row.times_plain:.2f}' if row.times_plain else '',
        'peak MB': '' if row.peak_bytes is None else f'{row.peak_bytes / 1e6:.0f}',
    }
