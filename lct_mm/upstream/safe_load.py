"""Lets PyTorch's safe unpickler read a Runner's checkpoints.

From PyTorch 2.6 the safe unpickler is the default, and it refuses every such checkpoint. We keep it
on, and allow the few plain data types that a Runner stores, only while a file is being loaded.
"""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any
from urllib.parse import urlparse

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from mmengine.utils import digit_version

HAS_SAFE_UNPICKLER = digit_version(torch.__version__)[:2] >= (2, 6)


#: PyTorch keeps one list of allowed types for all threads.
_UNPICKLING_LOCK = RLock()


def load(path: Path) -> Any:
    """Load a checkpoint onto the CPU, with the safe unpickler on PyTorch 2.6 or later."""
    if not HAS_SAFE_UNPICKLER:
        return torch.load(path, map_location='cpu', weights_only=False)
    with _allow_runner_types():
        return torch.load(path, map_location='cpu', weights_only=True)


def repair(module: Any) -> None:
    """Make mmengine's loader, and so the libraries' tools, read Runner checkpoints safely.

    This covers URLs too, for which the safe unpickler would otherwise be off. It does nothing on a
    PyTorch that has no safe unpickler.
    """
    if not HAS_SAFE_UNPICKLER:
        return

    download = module.load_url

    def load_url(url: str, *args: Any, **kwargs: Any) -> Any:
        folder = kwargs.get('model_dir') or Path(torch.hub.get_dir(), 'checkpoints')
        cached = Path(folder, Path(urlparse(url).path).name)
        was_cached = cached.exists()  # The user may have put it there, so it is never deleted.
        try:
            with _allow_runner_types():
                return download(url, *args, **{**kwargs, 'weights_only': True})
        except (pickle.UnpicklingError, RuntimeError, EOFError):
            if not was_cached:
                cached.unlink(missing_ok=True)  # The next try then downloads it again.
            raise

    module.load_url = load_url  # Every scheme that downloads calls this function.

    # The loader of mmengine's maintained fork would try again without the safe unpickler.
    @module.CheckpointLoader.register_scheme(prefixes='', force=True)
    def load_local(filename: str, map_location: Any) -> Any:
        with _allow_runner_types():
            return torch.load(Path(filename).expanduser(), map_location, weights_only=True)


def _restricted_getattr(owner: object, name: str) -> Callable:
    """Act as ``getattr`` for the four methods that a ``HistoryBuffer`` pickles. Refuse all else."""
    if owner is not HistoryBuffer or name not in ('min', 'max', 'mean', 'current'):
        raise pickle.UnpicklingError(f'Unsupported global: GLOBAL getattr, used for {name!r}')
    return getattr(HistoryBuffer, name)


@contextmanager
def _allow_runner_types() -> Iterator[None]:
    """Inside the block, let the safe unpickler build ``HistoryBuffer``s and NumPy values."""
    dtype_classes = {type(np.dtype(code)) for code in '?bhilqBHILQefdU'}
    allowed: list[Any] = [
        HistoryBuffer,
        (_restricted_getattr, 'builtins.getattr'),
        np.ndarray,
        np.dtype,
        *dtype_classes,
    ]
    # NumPy 1 and NumPy 2 pickle the functions that rebuild arrays and scalars under different
    # names.
    for example in (np.empty(0), np.float64()):
        rebuild: Any = example.__reduce__()[0]
        for core in ('core', '_core'):
            allowed.append((rebuild, f'numpy.{core}.multiarray.{rebuild.__name__}'))
    with _UNPICKLING_LOCK:
        # Leaving the context revokes what it was given, so the user's own entries are left out.
        already_allowed = torch.serialization.get_safe_globals()
        added = [entry for entry in allowed if entry not in already_allowed]
        with torch.serialization.safe_globals(added):
            yield
