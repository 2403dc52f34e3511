"""The libraries' inferencers only warn of a checkpoint that does not fit, and then predict.

mmengine hands its ``load_state_dict`` the weights without the file's ``meta``, but keeps their
``_metadata``. So the ``meta`` of our checkpoints travels there, and our checks can apply.
"""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from .import_hooks import when_imported

KEY = 'lct_mm'

Loader = Callable[[Any, dict[str, Any], str], None]


def install(load: Loader) -> None:
    """Have ``load(model, checkpoint, source)`` load our checkpoints into models for inference."""
    when_imported('mmengine.runner.checkpoint', partial(_patch, load))


def _patch(load: Loader, module: Any) -> None:
    from mmengine.model import BaseModel

    read, load_unchecked = module.CheckpointLoader.load_checkpoint, module.load_state_dict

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
        ours = getattr(state, '_metadata', {}).get(KEY)
        # Only a model that is about to train initialises its weights, and it may take a part.
        trains = getattr(model, 'is_init', False) or hasattr(model, '_params_init_info')
        if ours and isinstance(model, BaseModel) and not trains:
            load(model, dict(state_dict=state, meta=ours['meta']), ours['source'])
        else:
            load_unchecked(model, state, *args, **kwargs)

    module.CheckpointLoader.load_checkpoint = staticmethod(read_with_meta)
    module.load_state_dict = load_checked
