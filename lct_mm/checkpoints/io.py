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

#: Inside ``reading_once``, the last checkpoint that was read, keyed by its file's identity, size
#: and modification time. Outside it is None.
_cache: ContextVar[dict[tuple, dict] | None] = ContextVar('checkpoint_cache', default=None)


class DamagedCheckpointError(InputError):
    """Raised for a file that is truncated or is not a checkpoint."""


def read_checkpoint(source: str | Path) -> dict[str, Any]:
    """Read a checkpoint without running any code from it.

    Args:
        source: A path, an HTTP(S) URL, or the name of shipped or public weights.

    Returns:
        A dict whose ``'state_dict'`` holds the weights, without any ``module.`` prefix.
    """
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
    cache = _cache.get()
    if cache is None:
        return _read_file(path, source)
    status = path.stat()
    version = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    if version not in cache:
        cache.clear()
        cache[version] = _read_file(path, source)
    return cache[version]


@contextmanager
def cache_checkpoint_reads() -> Iterator[None]:
    """Cache the most recently read checkpoint file inside the block.

    A command finds, checks and loads its checkpoint in separate functions, and each of them reads
    it. All get the same dict, so a function that changes it must call :func:`forget_checkpoint`.
    """
    outer_cache = _cache.get()
    token = _cache.set({} if outer_cache is None else outer_cache)
    try:
        yield
    finally:
        _cache.reset(token)


def forget_checkpoint() -> None:
    """Clear the cache of :func:`cache_checkpoint_reads`, so that the file is read again."""
    if cache := _cache.get():
        cache.clear()


def is_weights_name(source: object) -> bool:
    """Return True if ``source`` is the name of shipped or public weights, not a path or URL."""
    return source in SHIPPED_WEIGHTS or is_public(source)


def absolute_source(checkpoint: str) -> str:
    """Return a checkpoint's path made absolute. A URL or a name of weights is returned as it is."""
    if '://' in checkpoint or is_weights_name(checkpoint):
        return checkpoint
    return str(Path(checkpoint).expanduser().absolute())


def write_checkpoint(checkpoint: Mapping[str, Any], path: Path) -> None:
    """Write a checkpoint atomically, as safetensors if the suffix says so, or else for PyTorch."""
    forget_checkpoint()
    # The file is first built in memory, because torch.save reports a full disk as a RuntimeError.
    content = BytesIO()
    if path.suffix == safetensors_file.SUFFIX:
        content.write(safetensors_file.to_bytes(checkpoint))
    else:
        torch.save(checkpoint, content)
    with atomic_write(path) as partial:
        partial.write_bytes(content.getbuffer())


def _read_url(url: str) -> dict[str, Any]:
    """Read a checkpoint from torch.hub's cache, downloading it if it is missing or damaged."""
    # The cached file is named by a hash of the whole URL, since many checkpoints share a name.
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
        cached.unlink()  # An unusable download must not stay in the cache.
        raise


def _read_file(path: Path, source: str | Path) -> dict[str, Any]:
    """Load and validate a checkpoint file or a bare state dict, and return it as a checkpoint.

    ``source`` is the name by which error messages refer to the file.
    """
    load = safetensors_file.load if path.suffix == safetensors_file.SUFFIX else safe_load.load
    try:
        content = load(path)
    except (InputError, PermissionError, MemoryError):
        raise
    except Exception as error:  # The type of the error depends on where a file is truncated.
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
