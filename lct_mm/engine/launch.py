"""Starts a Runner from a finished config."""

import copy
import os
from pathlib import Path

from mmengine import Config

from ..checkpoints.io import read_checkpoint
from ..common.devices import check_device
from ..common.errors import InputError, library_errors
from ..configuration.batch import process_count
from ..configuration.validation import check_split
from .runner import LcTRunner


def check_launcher(launcher: str, device: str | None) -> None:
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
    """A Runner for these splits, after the checks that need none."""
    if not cfg.get(f'{splits[0]}_dataloader'):
        raise InputError(f'{cfg.filename} has no {splits[0]}_dataloader. Add one.')
    check_launcher(launcher, device)
    for split in splits:
        check_split(cfg, split)  # before the Runner makes any folder
    cfg.launcher, cfg.device = launcher, device and str(check_device(device))
    with library_errors('The run cannot be set up', 'Check the config, --work-dir and --launcher.'):
        return LcTRunner.from_cfg(cfg)


def training_runner(
    cfg: Config, resume: str | Path | None, launcher: str = 'none', device: str | None = None
) -> LcTRunner:
    """``resume`` is a checkpoint, or ``'auto'`` for the work directory's newest."""
    cfg = copy.deepcopy(cfg)
    if resume == 'auto':
        cfg.resume = 'auto'
    elif resume:
        cfg.resume, cfg.load_from = True, str(resume)
    if cfg.get('load_from') and resume != 'auto':
        read_checkpoint(cfg.load_from)  # fail now, not after a minute of indexing COCO
    return build_runner(cfg, ('train', 'val'), launcher, device)


def evaluation_runner(
    cfg: Config, checkpoint: str | Path, launcher: str = 'none', device: str | None = None
) -> LcTRunner:
    cfg = copy.deepcopy(cfg)
    cfg.resume, cfg.load_from = False, str(checkpoint)
    return build_runner(cfg, ('test',), launcher, device)
