"""Chooses the precision of a training run."""

from collections.abc import Mapping

from mmengine import Config
from torch import nn

from ..common.defaults import PRECISIONS
from ..common.devices import supports_bf16
from ..common.errors import InputError
from ..models.backbone import Backbone

#: The arguments that only ``AmpOptimWrapper`` takes.
AMP_KEYS = ('loss_scale', 'dtype', 'use_fsdp')


def choose_precision(cfg: Config, model: nn.Module, device: str) -> str:
    """Return the precision to train in: ``'fp32'``, ``'bf16'`` or ``'amp'``.

    ``'amp'`` stands for mmengine's mixed precision with loss scaling, which needs a GPU. It is
    chosen for ``precision='fp16'``, and on a GPU for an ``AmpOptimWrapper`` unless the config names
    another precision. Otherwise ``precision='auto'`` gives bf16 where that is safe and faster.
    """
    wanted = cfg.get('precision')
    if wanted not in (None, 'auto', *PRECISIONS):
        raise InputError(f'precision must be auto, {", ".join(PRECISIONS)}, not {wanted!r}.')
    if wanted == 'fp16' and device == 'cpu':
        raise InputError('Training in fp16 needs a GPU. Pass --precision bf16 or fp32.')
    asks_for_amp = (cfg.get('optim_wrapper') or {}).get('type') == 'AmpOptimWrapper'
    if wanted == 'fp16' or (wanted in (None, 'auto') and asks_for_amp and device != 'cpu'):
        return 'amp'
    if wanted == 'auto':
        return 'bf16' if _gains_from_bf16(model, device) else 'fp32'
    return wanted or 'fp32'


def optim_wrapper_for_precision(optim_wrapper: Mapping, precision: str) -> dict:
    """Return a copy of an ``optim_wrapper`` config with the wrapper type that a precision needs.

    Only ``'amp'`` gets an ``AmpOptimWrapper``. Any other precision turns one into a plain wrapper.
    """
    if precision == 'amp':
        return dict(optim_wrapper, type='AmpOptimWrapper')
    if optim_wrapper.get('type') != 'AmpOptimWrapper':
        return dict(optim_wrapper)
    rest = {key: value for key, value in optim_wrapper.items() if key not in AMP_KEYS}
    return dict(rest, type='OptimWrapper')


def _gains_from_bf16(model: nn.Module, device: str) -> bool:
    """Return True if the model's backbone can train in bf16 on this device, and gains speed."""
    backbone = getattr(model, 'backbone', None)
    if backbone is None or not supports_bf16(device):
        return False
    layers = list(backbone.modules())
    if any(type(layer).__module__.startswith('mmcv.ops') for layer in layers):
        return False
    # On a CPU, the backward pass of PyTorch's own attention is several times as slow in bf16.
    has_attention = any('Attention' in type(layer).__name__ for layer in layers)
    return isinstance(backbone, Backbone) or device != 'cpu' or not has_attention
