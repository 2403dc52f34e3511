"""The arguments that several commands share."""

import os
import re
from argparse import (
    SUPPRESS,
    Action,
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
)
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..common.backbone_names import BACKBONES, PEERS, TIMM_PREFIX
from ..common.defaults import PRECISIONS

CONFIG_HELP = (
    "a config's path, a shipped config's name, or a library's, as in mmdet::retinanet/NAME.py"
)
MODEL_HELP = 'a work directory, a checkpoint, a config followed by a checkpoint, or lct_SIZE'
BACKBONE_HELP = f'{", ".join([*BACKBONES, *PEERS])}, or {TIMM_PREFIX}NAME'
#: The smallest side that ``--image-size`` takes, in pixels.
MIN_SIDE = 32
#: The largest side of any image size, in pixels.
MAX_SIDE = 4096
#: The largest value of a whole-number flag, such as ``--epochs``.
MAX_COUNT = 100_000


class _CfgOptionsAction(Action):
    """Parses ``KEY=VALUE`` pairs as mmengine does, but reports a malformed pair in one line."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, *_: Any) -> None:
        from mmengine import DictAction

        for value in values:
            try:
                DictAction(self.option_strings, self.dest)(parser, namespace, [value])
            except (ValueError, AssertionError):
                parser.error(
                    f'--cfg-options takes KEY=VALUE, with balanced brackets, not {value!r}'
                )


class _LocalRankAction(Action):
    """Copies ``torch.distributed.launch``'s flag into ``LOCAL_RANK``, where mmengine reads it."""

    def __call__(self, _parser: ArgumentParser, _namespace: Namespace, rank: Any, *_: Any) -> None:
        os.environ.setdefault('LOCAL_RANK', rank)


def image_size(text: str) -> tuple[int, int]:
    """Parse ``512`` or ``512x1024``, which is height by width, into (height, width)."""
    match = re.fullmatch(r'([0-9]{1,9})(?:[xX×]([0-9]{1,9}))?', text.strip())
    sides = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not all(1 <= side <= MAX_SIDE for side in sides):
        raise ArgumentTypeError(f'give SIDE or HEIGHTxWIDTH, from 1 to {MAX_SIDE}, not {text!r}')
    return sides


def non_negative_int(text: str, least: int = 0) -> int:
    """Parse a whole number from ``least`` to ``MAX_COUNT``."""
    if not (text.isascii() and text.isdigit() and least <= int(text) <= MAX_COUNT):
        raise ArgumentTypeError(f'give a whole number from {least} to {MAX_COUNT:,}, not {text!r}')
    return int(text)


def positive_int(text: str) -> int:
    """Parse a whole number from 1 to ``MAX_COUNT``."""
    return non_negative_int(text, least=1)


def learning_rate(text: str) -> float:
    """Parse a learning rate that is above 0 and at most 10."""
    with suppress(ValueError):
        if 0 < float(text) <= 10:
            return float(text)
    raise ArgumentTypeError(f'give a learning rate above 0, such as 1e-3, not {text!r}')


def side(text: str) -> int:
    """Parse the side of a square image, from ``MIN_SIDE`` to ``MAX_SIDE`` pixels."""
    height, width = image_size(text)
    if height != width or height < MIN_SIDE:
        raise ArgumentTypeError(f'give one side of at least {MIN_SIDE} pixels, not {text!r}')
    return height


def backbone(text: str) -> str:
    """Return ``text`` if it names one of our backbones or a peer, or starts with ``timm:``."""
    if text not in (*BACKBONES, *PEERS) and not text.startswith(TIMM_PREFIX):
        raise ArgumentTypeError(
            f'{text!r} is none of {", ".join(BACKBONES)}. '
            f"For one of timm's, write {TIMM_PREFIX}{text}"
        )
    return text


def add_output_arguments(parser: ArgumentParser, what: str, default: str | None = None) -> None:
    """Add ``--out``, with ``what`` as its help, and ``--overwrite``.

    ``--out`` is required unless it has a ``default``.
    """
    about = f'{what} (default: {default})' if default else what
    parser.add_argument(
        '-o', '--out', type=Path, default=default, required=not default, help=about, metavar='FILE'
    )
    parser.add_argument('--overwrite', action='store_true', help='replace that file if it exists')


def add_swap_arguments(parser: ArgumentParser, required: bool) -> None:
    """Add the flags that replace a config's backbone. ``required`` applies to ``--backbone``."""
    parser.add_argument(
        '--backbone',
        type=backbone,
        required=required,
        metavar='NAME',
        help=f"replace the config's backbone with this one: {BACKBONE_HELP}",
    )
    parser.add_argument(
        '--keep-optimizer',
        action='store_true',
        default=None,
        help="with --backbone, keep the config's optimiser and learning rate",
    )


def add_weights_arguments(parser: ArgumentParser) -> None:
    """Add ``--pretrained`` and ``--from-scratch``, which exclude each other."""
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        '--pretrained',
        metavar='CHECKPOINT',
        help='start from these weights: a file, a URL, or a name such as lct_base',
    )
    start.add_argument(
        '--from-scratch',
        action='store_true',
        default=None,
        help="load no weights: neither the default ones nor the config's",
    )


def add_dataset_arguments(parser: ArgumentParser, about: str | None = None) -> None:
    """Add the group of flags that say how to read a user's dataset. ``about`` describes it."""
    group = parser.add_argument_group('reading the dataset', about)
    group.add_argument(
        '--format', help='the label format, such as coco or yolo, if the folder holds several'
    )
    group.add_argument(
        '--labels',
        nargs='+',
        metavar='PATTERN',
        help="the label files, relative to the dataset's folder, such as 'annotations/instances_*'",
    )
    group.add_argument(
        '--columns',
        nargs=2,
        metavar=('IMAGES', 'CLASSES'),
        help='for labels in a table, the titles of its image column and its class column',
    )
    group.add_argument(
        '--ignore-label',
        type=non_negative_int,
        help='a mask value that is neither learned nor scored, besides 255',
    )
    group.add_argument(
        '--mask-values',
        nargs='+',
        type=non_negative_int,
        metavar='VALUE',
        help="each class's value in the masks, if not 0, 1, 2...",
    )
    group.add_argument(
        '--mask-threshold',
        type=int,
        metavar='LEVEL',
        help='read masks as black and white, with white from this brightness on',
    )
    for name, meaning in dict(
        train='to train on, if the dataset does not make that clear',
        val='to validate on',
        test='to keep for `test --split test`',
        skip='to leave out',
    ).items():
        group.add_argument(
            f'--{name}',
            nargs='+',
            metavar='PATH',
            help=f'the folders, lists or label files {meaning}',
        )
    group.add_argument(
        '--skip-faulty',
        action='store_true',
        help='leave out every image that is missing or unusable, in training and in scoring',
    )


def add_recipe_arguments(parser: ArgumentParser) -> None:
    """Add ``--epochs``, ``--batch-size``, ``--lr`` and ``--image-size``."""
    parser.add_argument(
        '--epochs',
        type=positive_int,
        help='the number of epochs; the learning-rate schedule is scaled to fit',
    )
    parser.add_argument(
        '--batch-size',
        type=positive_int,
        help='images per step and process; the schedule and default learning rate adapt to it',
    )
    parser.add_argument('--lr', type=learning_rate, help='the peak learning rate')
    parser.add_argument(
        '--image-size',
        type=side,
        metavar='SIDE',
        help="the training images' side in pixels; test sizes and SSD's anchors scale with it",
    )


def add_options_argument(parser: ArgumentParser) -> None:
    """Add ``--cfg-options``."""
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action=_CfgOptionsAction,
        metavar='KEY=VALUE',
        help='override settings, as in train_dataloader.batch_size=8',
    )


def add_run_arguments(parser: ArgumentParser) -> None:
    """Add the flags of a training or test run: overrides, folders, device, precision, launcher."""
    add_options_argument(parser)
    parser.add_argument('--data-root', type=Path, help="the dataset's folder")
    parser.add_argument(
        '--work-dir',
        type=Path,
        help='the folder for logs and checkpoints (default: work_dirs/CONFIG)',
    )
    add_device_argument(parser)
    add_precision_argument(parser, 'bf16 for training where that is faster, otherwise fp32')
    parser.add_argument(
        '--amp', action=BooleanOptionalAction, help='on a GPU, the same as --precision fp16'
    )
    add_launcher_arguments(parser)


def add_launcher_arguments(parser: ArgumentParser) -> None:
    """Add ``--launcher``, and the hidden ``--local-rank``, for distributed runs."""
    parser.add_argument(
        '--launcher',
        choices=('none', 'pytorch', 'slurm', 'mpi'),
        default='none',
        help='what started the processes of a distributed run',
    )
    parser.add_argument(
        '--local-rank', '--local_rank', action=_LocalRankAction, default=SUPPRESS, help=SUPPRESS
    )


def add_model_arguments(parser: ArgumentParser, about: str = MODEL_HELP) -> None:
    """Add the positional arguments that name a trained model, with ``about`` as their help."""
    parser.add_argument('model', nargs='+', metavar='MODEL', help=about)


def add_input_size_argument(parser: ArgumentParser) -> None:
    """Add ``--image-size`` to a command that runs a trained model."""
    parser.add_argument(
        '--image-size',
        type=side,
        metavar='SIDE',
        help="the input's side in pixels, as for train (default: the size used in training)",
    )


def add_device_argument(parser: ArgumentParser) -> None:
    parser.add_argument('--device', help='such as cpu or cuda:1 (default: a GPU if there is one)')


def add_precision_argument(parser: ArgumentParser, default: str = 'fp32') -> None:
    """Add ``--precision``. ``default`` is only text for the help: the flag's default is None."""
    parser.add_argument('--precision', choices=PRECISIONS, help=f'default: {default}')
