"""Reads and writes checkpoint files."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPException
from io import BytesIO
from pathlib import Path
from typing import Any

import torch

from ..errors import InputError, as_input_error
from ..files import atomic_write
from ..upstream import safe_load


class DamagedCheckpointError(InputError):
    """The file is cut short, or never was a checkpoint."""


def read_checkpoint(source: str | Path) -> dict[str, Any]:
    """Read a file or URL into a dict whose ``'state_dict'`` holds the weights."""
    if str(source).startswith(('http://', 'https://')):
        return _read_url(str(source))
    if '://' in str(source):
        raise InputError(
            f"{source} is another backbone's checkpoint. Set init_cfg=None, or give a file or URL."
        )
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f'There is no checkpoint file {source}. Give the path of a .pth file.')
    return _read_file(path, source)


def absolute_source(checkpoint: str) -> str:
    """A path or URL that does not depend on the working directory."""
    return checkpoint if '://' in checkpoint else str(Path(checkpoint).expanduser().absolute())


def write_checkpoint(checkpoint: Mapping[str, Any], path: Path) -> None:
    # Writing by itself, PyTorch would report a full disk as a RuntimeError.
    torch.save(checkpoint, content := BytesIO())
    with atomic_write(path) as partial:
        partial.write_bytes(content.getbuffer())


def _read_url(url: str) -> dict[str, Any]:
    # Named by the whole URL, since many checkpoints share a file name.
    name = f'{hashlib.sha256(url.encode()).hexdigest()[:16]}.pth'
    cached = Path(torch.hub.get_dir(), 'checkpoints', name)
    if cached.exists():
        with suppress(DamagedCheckpointError):
            return _read_file(cached, url)
    cached.parent.mkdir(parents=True, exist_ok=True)
    failures = OSError, HTTPException, ValueError
    with as_input_error(failures, f'{url} cannot be downloaded', 'Check it, or give a file.'):
        torch.hub.download_url_to_file(url, str(cached))
    try:
        return _read_file(cached, url)
    except InputError:
        cached.unlink()
        raise


def _read_file(path: Path, source: str | Path) -> dict[str, Any]:
    try:
        content = safe_load.load(path)
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # the unpickler fails in many ways, depending on where it is cut
        if refused := re.search(r'GLOBAL ([\w.]+)', str(error)):
            raise InputError(
                f'{source} was refused: opening it would run {refused[1]}. If you trust the file, '
                'save its state_dict alone and use that.'
            ) from error
        raise DamagedCheckpointError(
            f'{source} is truncated or is not a checkpoint. Copy or download it again.'
        ) from error

    checkpoint = content
    if not (isinstance(content, dict) and 'state_dict' in content):
        checkpoint = {'state_dict': content}
    state = checkpoint['state_dict']
    if not (isinstance(state, Mapping) and any(map(torch.is_tensor, state.values()))):
        raise InputError(f"{source} holds no weights. Give a state dict, or one as 'state_dict'.")
    checkpoint['state_dict'] = {str(key).removeprefix('module.'): state[key] for key in state}
    return checkpoint
