"""Make ImageNet weights from unlabelled photos and public models."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from ..pretrain.options import BASE_BATCH_SIZE, BASE_LR, PretrainOptions
from . import arguments
from .printing import print_scores

#: The flags that have defaults in `PretrainOptions`: each one's type, metavar and help text.
OPTION_FLAGS: dict[str, tuple[Callable, str, str]] = {
    'teacher': (str, 'MODEL', 'the ImageNet classifier to learn from: a timm name or a folder'),
    'donor': (str, 'MODEL', 'the MobileNetV2 to transplant: a timm name or a folder'),
    'feature_teacher': (
        str,
        'MODEL',
        'the vision transformer whose features are learned: a timm name or a folder',
    ),
    'teacher_weight': (
        float,
        'FRACTION',
        "the teacher's share of the target logits; the donor gives the rest",
    ),
    'hours': (float, 'HOURS', 'how long distillation runs; 0 stops after the transplant'),
    'steps': (int, 'STEPS', 'stop after this many steps, unless the hours end first'),
    'batch_size': (arguments.positive_int, 'SIZE', 'the batch size of each process'),
    'lr': (
        arguments.learning_rate,
        'RATE',
        "the peak learning rate, as a fraction of each tensor's root mean square "
        f'(default: {BASE_LR} at a total batch of {BASE_BATCH_SIZE}, scaled by its square root)',
    ),
    'image_size': (arguments.side, 'SIDE', 'the side of the crops, in pixels'),
    'frozen_stages': (
        int,
        'COUNT',
        'freeze the stem and the first COUNT stages, for faster steps; -1 freezes nothing',
    ),
    'seed': (
        arguments.non_negative_int,
        'SEED',
        'chooses the crops; change it when you use --pretrained',
    ),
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
        help='folders of photos, searched recursively; each gives an equal share of the crops',
    )
    parser.add_argument(
        '--pretrained',
        nargs='+',
        default=(),
        metavar='WEIGHTS',
        help='skip the transplant and start from these weights, such as lct_base; one per ARCH',
    )
    for name, (value_type, metavar, help_text) in OPTION_FLAGS.items():
        default = getattr(PretrainOptions, name)
        if default is not None:
            help_text += f' (default: {default})'
        flag = f'--{name.replace("_", "-")}'
        parser.add_argument(
            flag, type=value_type, default=SUPPRESS, metavar=metavar, help=help_text
        )
    parser.add_argument(
        '--compile',
        action='store_true',
        help='use torch.compile, which takes some minutes and is then faster on a GPU',
    )
    parser.add_argument('--work-dir', type=Path, help='default: work_dirs/pretrain_ARCH')
    parser.add_argument('--resume', action='store_true', help='continue an interrupted run')
    arguments.add_device_argument(parser)
    arguments.add_launcher_arguments(parser)


def run(args: Namespace) -> None:
    """Pretrain, and print the files that were written and the scores on the held-out photos."""
    from ..apis.pretrain import pretrain

    result = pretrain(**vars(args))
    files = ', '.join(map(str, result.weights))
    title = f'Wrote {files} after {result.steps:,} steps. On the held-out photos:'
    print_scores(title, result.scores)
