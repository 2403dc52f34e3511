"""From torch 2.6 the safe unpickler is the default, and it refuses every Runner checkpoint.

It stays on. We allow the few passive types that a Runner stores, for the length of a load.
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
_UNPICKLING = RLock()


def load(path: Path) -> Any:
    """Unpickle a checkpoint onto the CPU; safely, where this torch can."""
    if not HAS_SAFE_UNPICKLER:
        return torch.load(path, map_location='cpu', weights_only=False)
    with _runner_types():
        return torch.load(path, map_location='cpu', weights_only=True)


def repair(module: Any) -> None:
    """Let mmengine's own loader, and so the libraries' tools and APIs, read such checkpoints.

    For a URL, they would turn the safe unpickler off.
    """
    if not HAS_SAFE_UNPICKLER:
        return

    download = module.load_url

    def load_url(url: str, *args: Any, **kwargs: Any) -> Any:
        folder = kwargs.get('model_dir') or Path(torch.hub.get_dir(), 'checkpoints')
        cached = Path(folder, Path(urlparse(url).path).name)
        was_cached = cached.exists()  # then the user may have put it there
        try:
            with _runner_types():
                return download(url, *args, **{**kwargs, 'weights_only': True})
        except (pickle.UnpicklingError, RuntimeError, EOFError):
            if not was_cached:
                cached.unlink(missing_ok=True)  # so that the next try downloads it again
            raise

    module.load_url = load_url  # behind every scheme that downloads

    # The loader of mmengine's maintained fork would try again without the safe unpickler.
    @module.CheckpointLoader.register_scheme(prefixes='', force=True)
    def load_local(filename: str, map_location: Any) -> Any:
        with _runner_types():
            return torch.load(Path(filename).expanduser(), map_location, weights_only=True)


def _statistic(owner: object, name: str) -> Callable:
    """Stands in for ``getattr``, through which a ``HistoryBuffer`` pickles its four methods."""
    if owner is not HistoryBuffer or name not in ('min', 'max', 'mean', 'current'):
        raise pickle.UnpicklingError(f'Unsupported global: GLOBAL getattr, used for {name!r}')
    return getattr(HistoryBuffer, name)


@contextmanager
def _runner_types() -> Iterator[None]:
    rebuilders = (np.empty(0).__reduce__()[0], np.float64().__reduce__()[0])  # arrays, scalars
    allowed: list[Any] = [
        HistoryBuffer,
        (_statistic, 'builtins.getattr'),
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in '?bhilqBHILQefdU'},
        # NumPy 1 and NumPy 2 write these under different names.
        *(
            (rebuild, f'numpy.{core}.multiarray.{rebuild.__name__}')  # type: ignore[union-attr]
            for rebuild in rebuilders
            for core in ('core', '_core')
        ),
    ]
    with _UNPICKLING:
        theirs = torch.serialization.get_safe_globals()  # leaving the context would revoke these
        with torch.serialization.safe_globals([each for each in allowed if each not in theirs]):
            yield
