"""The devices that models run on."""

import torch

from .errors import as_input_error


def check_device(name: str) -> torch.device:
    failures = RuntimeError, AssertionError, ImportError
    with as_input_error(failures, f'The device {name} cannot be used', 'Pass --device cpu.'):
        return torch.zeros(1, device=name).device


def default_device() -> str:
    return 'cuda' if torch.cuda.is_available() else 'cpu'
