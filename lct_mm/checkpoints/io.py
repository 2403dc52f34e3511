"""Reads and writes checkpoint files."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from http.client import HTTPException
from io import BytesIO
from pathlib import Path
from typing import Any

import torch

from ..common.backbone_names import SHIPPED_WEIGHTS
from ..common.errors import InputError, as_input_error
from ..common.files import atomic_write
from ..upstream import safe_load
from . import safetensors_file, shipped
from .metadata import check_meta
from .public import is_public, read_public_weights

_remembered: ContextVar[dict[tuple, dict] | None] = ContextVar('remembered', default=None)


class DamagedCheckpointError(InputError):
    """The file is cut short, or never was a checkpoint."""


def read_checkpoint(source: str | Path) -> dict[str, Any]:
    """Read a file, URL or named weights into a dict whose ``'state_dict'`` holds the weights."""
    if source in SHIPPED_WEIGHTS:
        return _read_file(Path(shipped.weights(str(source))), source)
    if is_public(source):
        return read_public_weights(str(source))
    if str(source).startswith(('http://', 'https://')):
        return _read_url(str(source))
    if '://' in str(source):
        raise InputError(
            f"{source} is another backbone's checkpoint. Set init_cfg=None, or give a file or URL."
        )
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(
            f'There is no checkpoint file {source}. Give the path of a .pth or .safetensors file, '
            f'or one of {", ".join(SHIPPED_WEIGHTS)}.'
        )
    if (remembered := _remembered.get()) is None:
        return _read_file(path, source)
    status = path.stat()
    version = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    if version not in remembered:
        remembered.clear()
        remembered[version] = _read_file(path, source)
    return remembered[version]


@contextmanager
def reading_once() -> Iterator[None]:
    """Inside the block, keep the last checkpoint file that was read, for the next reader.

    A command finds, checks and then loads its checkpoint, each in a place of its own. A reader
    that changes what it gets must call :func:`forget_checkpoint`.
    """
    token = _remembered.set({} if (outer := _remembered.get()) is None else outer)
    try:
        yield
    finally:
        _remembered.reset(token)


def forget_checkpoint() -> None:
    """Make the next reader read its file anew."""
    (_remembered.get() or {}).clear()


def is_weights_name(source: object) -> bool:
    return source in SHIPPED_WEIGHTS or is_public(source)


def absolute_source(checkpoint: str) -> str:
    """A path, URL or name that does not depend on the working directory."""
    if '://' in checkpoint or is_weights_name(checkpoint):
        return checkpoint
    return str(Path(checkpoint).expanduser().absolute())


def write_checkpoint(checkpoint: Mapping[str, Any], path: Path) -> None:
    forget_checkpoint()
    # Writing by itself, PyTorch would report a full disk as a RuntimeError.
    content = BytesIO()
    if path.suffix == safetensors_file.SUFFIX:
        content.write(safetensors_file.to_bytes(checkpoint))
    else:
        torch.save(checkpoint, content)
    with atomic_write(path) as partial:
        partial.write_bytes(content.getbuffer())


def _read_url(url: str) -> dict[str, Any]:
    # Named by the whole URL, since many checkpoints share a file name.
    suffix = safetensors_file.SUFFIX if safetensors_file.SUFFIX in url else '.pth'
    name = hashlib.sha256(url.encode()).hexdigest()[:16] + suffix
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
        cached.unlink()  # it is the file that has just been downloaded
        raise


def _read_file(path: Path, source: str | Path) -> dict[str, Any]:
    load = safetensors_file.load if path.suffix == safetensors_file.SUFFIX else safe_load.load
    try:
        content = load(path)
    except (InputError, PermissionError, MemoryError):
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
    check_meta(checkpoint, source)
    checkpoint['state_dict'] = {str(key).removeprefix('module.'): state[key] for key in state}
    return checkpoint
