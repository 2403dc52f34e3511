"""The number format that pretraining computes in."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch

from ..common.devices import supports_bf16

_supports_bf16 = cache(supports_bf16)  # the optimiser asks for every tensor


def half_precision(device: torch.device) -> AbstractContextManager:
    native = _supports_bf16(str(device))
    return torch.autocast(device.type, torch.bfloat16) if native else nullcontext()
