"""Training and testing, from a config and OpenMMLab's flags."""

import os
from pathlib import Path

from mmengine import Config
from mmengine.device import get_device

from ..errors import InputError, blame
from ..models.weights import read_checkpoint
from ..upstream import installed
from . import handover, loaders
from .outputs import OutputHook
from .runner import LcTRunner
from .tasks import task_of


def train(
    cfg: Config,
    *,
    pretrained: str | None = None,
    from_scratch: bool = False,
    resume: str | None = None,
    amp: bool = False,
    auto_scale_lr: bool = False,
    tensorboard: bool = False,
    launcher: str = 'none',
) -> LcTRunner:
    """Train ``cfg``. ``resume`` is a checkpoint, or ``'auto'`` for the work directory's newest."""
    if pretrained or from_scratch:
        cfg.load_from, cfg.resume = pretrained, False
        cfg.pop('starts_from', None)
        handover.forget_weights(cfg.model if from_scratch else cfg.model.get('backbone'))
    if from_scratch:
        handover.thaw(cfg.model)
    if resume == 'auto':
        cfg.resume = 'auto'
    elif resume:
        cfg.resume, cfg.load_from = True, resume
    if amp:
        _require_gpu()
        cfg.optim_wrapper.type = 'AmpOptimWrapper'
    if auto_scale_lr:
        cfg.merge_from_dict({'auto_scale_lr.enable': True})
    if tensorboard:
        if not installed('tensorboard'):
            raise InputError('--tensorboard needs that package. Run `pip install tensorboard`.')
        backends = [dict(type='LocalVisBackend'), dict(type='TensorboardVisBackend')]
        others = (cfg.get('visualizer') or {}).get('vis_backends') or []
        backends += [each for each in others if not each['type'].startswith(('Local', 'Tensorb'))]
        cfg.merge_from_dict({'visualizer.vis_backends': backends})
    if cfg.get('load_from') and resume != 'auto':
        read_checkpoint(cfg.load_from)  # fail now, not after a minute of indexing COCO
    runner = _build_runner(cfg, launcher, ('train', 'val'))
    runner.train()
    return runner


def test(
    cfg: Config,
    checkpoint: str,
    *,
    out: Path | None = None,
    show_dir: Path | None = None,
    amp: bool = False,
    launcher: str = 'none',
) -> dict[str, float]:
    """Score a checkpoint. ``out`` gets the predictions, and ``show_dir`` pictures."""
    if out and task_of(cfg).dump_metric and out.suffix not in ('.pkl', '.pickle'):
        raise InputError(f'--out writes a pickle, so {out} must end in .pkl.')
    if out and task_of(cfg).mask and out.suffix in ('.pkl', '.pickle'):
        raise InputError(f'--out writes one PNG for each mask, so give a folder, not {out}.')
    if amp:
        _require_gpu()
        cfg.test_cfg.fp16 = True
    outputs = OutputHook(task_of(cfg), out, show_dir) if out or show_dir else None
    read_checkpoint(checkpoint)
    cfg.resume, cfg.load_from = False, checkpoint
    runner = _build_runner(cfg, launcher, ('test',))
    if outputs:
        runner.register_hook(outputs)
    runner.test()
    return runner.scores('test')


def _build_runner(cfg: Config, launcher: str, splits: tuple[str, ...]) -> LcTRunner:
    if not cfg.get(f'{splits[0]}_dataloader'):
        raise InputError(f'{cfg.filename} has no {splits[0]}_dataloader. Add one.')
    if launcher == 'pytorch' and 'RANK' not in os.environ:
        raise InputError('--launcher pytorch is for processes that torchrun starts. Use torchrun.')
    if launcher == 'slurm' and 'SLURM_PROCID' not in os.environ:
        raise InputError('--launcher slurm is for processes that Slurm starts. Use srun.')
    if launcher == 'none' and int(os.environ.get('WORLD_SIZE', 1)) > 1:
        raise InputError('Several processes were started. Add --launcher pytorch to join them.')
    for split in splits:
        loaders.check_split(cfg, split)  # before the Runner makes any folder
    cfg.launcher = launcher
    with blame('The run cannot be set up', 'Check the config, --work-dir and --launcher.'):
        return LcTRunner.from_cfg(cfg)


def _require_gpu() -> None:
    if get_device() == 'cpu':
        raise InputError('--amp needs a GPU, and PyTorch sees none. Leave the flag out.')
