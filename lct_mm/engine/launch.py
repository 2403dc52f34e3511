"""Builds the Runner for a config whose options have all been applied."""

import copy
import os
from pathlib import Path

from mmengine import Config

from ..checkpoints.io import read_checkpoint
from ..common.devices import check_device
from ..common.errors import InputError, library_errors
from ..configuration.batch import process_count
from ..configuration.split_checks import check_split
from .runner import LcTRunner


def check_launcher(launcher: str, device: str | None) -> None:
    """Raise an ``InputError`` if the launcher or device does not fit how the process started."""
    if launcher == 'pytorch' and 'RANK' not in os.environ:
        raise InputError('--launcher pytorch is for processes that torchrun starts. Use torchrun.')
    if launcher == 'slurm' and 'SLURM_PROCID' not in os.environ:
        raise InputError('--launcher slurm is for processes that Slurm starts. Use srun.')
    if launcher == 'none' and int(os.environ.get('WORLD_SIZE', 1)) > 1:
        raise InputError('Several processes were started. Add --launcher pytorch to join them.')
    if ':' in str(device) and process_count(launcher) > 1:
        raise InputError(
            f'--device {device} would put every process on one GPU. Pass --device cuda, and '
            'choose the GPUs with CUDA_VISIBLE_DEVICES.'
        )


def build_runner(
    cfg: Config, splits: tuple[str, ...], launcher: str, device: str | None
) -> LcTRunner:
    """Check the launcher, the device and the data of ``splits``, and then build the Runner.

    The config must have a data loader for the first split. Its ``launcher`` and ``device`` are set
    in place.
    """
    if not cfg.get(f'{splits[0]}_dataloader'):
        raise InputError(f'{cfg.filename} has no {splits[0]}_dataloader. Add one.')
    check_launcher(launcher, device)
    for split in splits:
        check_split(cfg, split)  # A refused run must not leave a work directory behind.
    cfg.launcher = launcher
    cfg.device = device and str(check_device(device))
    with library_errors('The run cannot be set up', 'Check the config, --work-dir and --launcher.'):
        return LcTRunner.from_cfg(cfg)


def training_runner(
    cfg: Config, resume: str | Path | None, launcher: str = 'none', device: str | None = None
) -> LcTRunner:
    """Return a Runner that is ready to train a copy of the config.

    Args:
        cfg: The run's config.
        resume: A checkpoint to continue from, ``'auto'`` for the newest in the work directory, or
            None to follow the config.
        launcher: What started a distributed run, or ``'none'``.
        device: Such as ``'cpu'`` or ``'cuda:1'``. By default a GPU, if there is one.
    """
    cfg = copy.deepcopy(cfg)
    if resume == 'auto':
        cfg.resume = 'auto'
    elif resume:
        cfg.resume, cfg.load_from = True, str(resume)
    if cfg.get('load_from') and resume != 'auto':
        read_checkpoint(cfg.load_from)  # Report a bad file before the slow loading of the data.
    return build_runner(cfg, ('train', 'val'), launcher, device)


def evaluation_runner(
    cfg: Config, checkpoint: str | Path, launcher: str = 'none', device: str | None = None
) -> LcTRunner:
    """Return a Runner that is ready to score a checkpoint on the config's test split."""
    cfg = copy.deepcopy(cfg)
    cfg.resume, cfg.load_from = False, str(checkpoint)
    return build_runner(cfg, ('test',), launcher, device)
