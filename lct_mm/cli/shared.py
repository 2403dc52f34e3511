"""The arguments and output that several commands share."""

import os
import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

from mmengine import Config, DictAction
from mmengine.dist import master_only
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ..adapt.stages import BACKBONES
from ..adapt.tuning import Tuning
from ..engine.config import load_config

CONFIG_HELP = "a path, a shipped config's bare name, or such as mmdet::retinanet/NAME.py"
MIN_SIDE, MAX_SIDE, MAX_COUNT = 32, 4096, 100_000


class _Options(DictAction):
    """mmengine's ``KEY=VALUE`` parser, with a plain error."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, *_: Any) -> None:
        for value in values:
            try:
                super().__call__(parser, namespace, [value])
            except (ValueError, AssertionError):
                parser.error(
                    f'--cfg-options takes KEY=VALUE, with balanced brackets, not {value!r}'
                )


def image_size(text: str) -> tuple[int, int]:
    """Read ``512`` or ``512x1024``, which is height by width."""
    match = re.fullmatch(r'([0-9]{1,9})(?:[xX×]([0-9]{1,9}))?', text.strip())
    sides = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not all(1 <= side <= MAX_SIDE for side in sides):
        raise ArgumentTypeError(f'give SIDE or HEIGHTxWIDTH, from 1 to {MAX_SIDE}, not {text!r}')
    return sides


def whole(text: str, least: int = 0) -> int:
    if not (text.isascii() and text.isdigit() and least <= int(text) <= MAX_COUNT):
        raise ArgumentTypeError(f'give a whole number from {least} to {MAX_COUNT:,}, not {text!r}')
    return int(text)


def count(text: str) -> int:
    return whole(text, least=1)


def _rate(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 10:
            return float(text)
    raise ArgumentTypeError(f'give a rate above 0, such as 1e-3, not {text!r}')


def _side(text: str) -> int:
    height, width = image_size(text)
    if height != width or height < MIN_SIDE:
        raise ArgumentTypeError(f'give one side of at least {MIN_SIDE} pixels, not {text!r}')
    return height


def add_output_arguments(parser: ArgumentParser, what: str, default: str | None = None) -> None:
    about = f'{what} (default: {default})' if default else what
    parser.add_argument(
        '-o', '--out', type=Path, default=default, required=not default, help=about, metavar='FILE'
    )
    parser.add_argument('--overwrite', action='store_true', help='replace that file if it exists')


def add_swap_arguments(parser: ArgumentParser, required: bool) -> None:
    parser.add_argument(
        '--backbone',
        choices=BACKBONES,
        required=required,
        metavar='NAME',
        help=f"put this in place of the config's own: {', '.join(BACKBONES)}",
    )
    parser.add_argument(
        '--keep-optimizer',
        action='store_true',
        help="with --backbone, keep the config's optimiser and rate in place of the paper's AdamW",
    )


def add_tuning_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('--epochs', type=count, help='the schedule stretches with it')
    parser.add_argument(
        '--batch-size', type=count, help='the schedule follows, and so does the default rate'
    )
    parser.add_argument('--lr', type=_rate, help='the peak learning rate')
    parser.add_argument(
        '--image-size', type=_side, metavar='SIDE', help="to train on; SSD's anchors follow"
    )


def tuning(args: Namespace) -> Tuning:
    return Tuning(args.epochs, args.batch_size, args.lr, args.image_size)


def add_config_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('config', help=CONFIG_HELP)
    add_options_argument(parser)


def add_options_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action=_Options,
        metavar='KEY=VALUE',
        help='override settings, as in train_dataloader.batch_size=8',
    )


def add_run_arguments(parser: ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument('--data-root', type=Path, help="the dataset's folder")
    parser.add_argument('--work-dir', type=Path, help='for logs and checkpoints (work_dirs/CONFIG)')
    parser.add_argument('--amp', action='store_true', help='use mixed precision, on a GPU')
    parser.add_argument(
        '--launcher',
        choices=('none', 'pytorch', 'slurm', 'mpi'),
        default='none',
        help='what started the processes of a distributed run',
    )
    parser.add_argument('--local-rank', '--local_rank', default='0', help=SUPPRESS)


def run_config(args: Namespace, source: Config | None = None) -> Config:
    """The config that :func:`add_run_arguments`' flags describe."""
    os.environ.setdefault('LOCAL_RANK', args.local_rank)  # torch.distributed.launch passes a flag
    return load_config(source or args.config, args.cfg_options, args.data_root, args.work_dir)


@master_only
def print_scores(title: str, scores: Mapping[str, Any]) -> None:
    numbers = {name: value for name, value in scores.items() if isinstance(value, Real)}
    if numbers:
        print(f'\n{title}')
    for name, value in numbers.items():
        # COCO scores -1 where the data has no object of that size.
        print(f'  {name:<26}{"n/a" if value == -1 else f"{value:.3f}"}')


def print_table(rows: Sequence[Mapping[str, str]]) -> None:
    """Rows with the same keys, never cut to the terminal's width. Figures are set flush right."""
    figures = {name: any(row[name][:1].isdigit() for row in rows) for name in rows[0]}
    columns = (
        Column(name, justify='right' if right else 'left') for name, right in figures.items()
    )
    table = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for row in rows:
        table.add_row(*map(Text, row.values()))
    Console(width=1000).print(table)
