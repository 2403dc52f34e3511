"""Applies this package's checks when a library's inferencer loads one of our checkpoints.

The inferencers only warn about a checkpoint that does not fit, and then predict anyway. Our checks
need the file's ``meta``, which mmengine does not pass to its ``load_state_dict``. It does keep the
state dict's ``_metadata``, so ``meta`` is passed along in there.
"""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from .import_hooks import when_imported

#: The key of this package's entry, in a checkpoint's ``meta`` and in ``_metadata``.
KEY = 'lct_mm'

Loader = Callable[[Any, dict[str, Any], str], None]


def install(load: Loader) -> None:
    """Have ``load(model, checkpoint, source)`` load our checkpoints into models for inference."""
    when_imported('mmengine.runner.checkpoint', partial(_patch, load))


def _patch(load: Loader, module: Any) -> None:
    """Wrap mmengine's checkpoint reader and ``load_state_dict``, which are both in ``module``."""
    from mmengine.model import BaseModel

    read = module.CheckpointLoader.load_checkpoint
    load_unchecked = module.load_state_dict

    @wraps(read)
    def read_with_meta(filename: str, *args: Any, **kwargs: Any) -> Any:
        checkpoint = read(filename, *args, **kwargs)
        if isinstance(checkpoint, dict) and KEY in (checkpoint.get('meta') or ()):
            state: Any = OrderedDict(checkpoint['state_dict'])
            versions = getattr(checkpoint['state_dict'], '_metadata', {})
            state._metadata = {**versions, KEY: dict(meta=checkpoint['meta'], source=filename)}
            checkpoint['state_dict'] = state
        return checkpoint

    @wraps(load_unchecked)
    def load_checked(model: Any, state: Any, *args: Any, **kwargs: Any) -> None:
        our_entry = getattr(state, '_metadata', {}).get(KEY)
        # Only a model that is about to train has initialised its weights. Such a model may load a
        # part of a checkpoint on purpose, so it is not checked.
        trains = getattr(model, 'is_init', False) or hasattr(model, '_params_init_info')
        if our_entry and isinstance(model, BaseModel) and not trains:
            load(model, dict(state_dict=state, meta=our_entry['meta']), our_entry['source'])
        else:
            load_unchecked(model, state, *args, **kwargs)

    module.CheckpointLoader.load_checkpoint = staticmethod(read_with_meta)
    module.load_state_dict = load_checked
