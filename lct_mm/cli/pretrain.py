"""Make ImageNet weights from unlabelled photos and public models."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from ..pretrain.options import LR, LR_BATCH_SIZE, PretrainOptions
from . import arguments
from .printing import print_scores

#: The flags that have defaults in `PretrainOptions`: their type, value's name and help.
SETTINGS: dict[str, tuple[Callable, str, str]] = {
    'teacher': (str, 'MODEL', "an ImageNet classifier of timm's, by name or as a folder"),
    'donor': (str, 'MODEL', 'the MobileNetV2 to transplant, by name or as a folder'),
    'feature_teacher': (
        str,
        'MODEL',
        'the vision transformer whose features are learned, likewise',
    ),
    'teacher_weight': (
        float,
        'FRACTION',
        "the teacher's part of the logits; the donor has the rest",
    ),
    'hours': (float, 'HOURS', 'of distillation; 0 stops after the transplant'),
    'steps': (int, 'STEPS', 'end after this many, if the hours last that long'),
    'batch_size': (arguments.count, 'SIZE', 'for each process'),
    'lr': (
        arguments.learning_rate,
        'RATE',
        "the peak step, as a fraction of each tensor's size "
        f'(default: {LR} at a total batch of {LR_BATCH_SIZE}, scaled by its square root)',
    ),
    'image_size': (arguments.side, 'SIDE', 'of the crops'),
    'frozen_stages': (
        int,
        'COUNT',
        'for faster steps: 0 freezes the stem, n the first n stages too',
    ),
    'seed': (arguments.natural, 'SEED', 'chooses the crops; change it when you go on from weights'),
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        'archs',
        nargs='+',
        metavar='ARCH',
        help='tiny, small, base, or the config of an LcT classifier; several share the teachers',
    )
    parser.add_argument(
        '--photos',
        nargs='+',
        type=Path,
        required=True,
        metavar='FOLDER',
        help='searched at any depth; each folder supplies an equal share of the crops',
    )
    parser.add_argument(
        '--pretrained',
        nargs='+',
        default=(),
        metavar='WEIGHTS',
        help='go on from these, such as lct_base, in place of a transplant; one for each ARCH',
    )
    for name, (kind, metavar, about) in SETTINGS.items():
        default = getattr(PretrainOptions, name)
        about += '' if default is None else f' (default: {default})'
        flag = f'--{name.replace("_", "-")}'
        parser.add_argument(flag, type=kind, default=SUPPRESS, metavar=metavar, help=about)
    parser.add_argument(
        '--compile',
        action='store_true',
        help='with torch.compile: faster on a GPU, after some minutes',
    )
    parser.add_argument('--work-dir', type=Path, help='default: work_dirs/pretrain_ARCH')
    parser.add_argument('--resume', action='store_true', help='continue an interrupted run')
    arguments.add_device_argument(parser)
    arguments.add_launcher_arguments(parser)


def run(args: Namespace) -> None:
    from ..apis.pretrain import pretrain

    result = pretrain(**vars(args))
    files = ', '.join(map(str, result.weights))
    title = f'Wrote {files} after {result.steps:,} steps. On the held-out photos:'
    print_scores(title, result.scores)
