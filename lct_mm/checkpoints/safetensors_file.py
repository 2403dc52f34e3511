"""Stores checkpoints as safetensors files, whose header holds the ``meta`` as JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..common.errors import InputError
from ..upstream import installed

SUFFIX = '.safetensors'
META_KEY = 'lct_mm_meta'
#: The key that marks a tuple. JSON has none, and some of the libraries' settings must be tuples.
TUPLE_KEY = '__tuple__'


def load(path: Path) -> dict[str, Any]:
    """Read a safetensors file into a checkpoint with a ``state_dict`` and a ``meta``."""
    _require_safetensors()
    from safetensors import safe_open

    with safe_open(path, 'pt') as file:
        state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        meta = (file.metadata() or {}).get(META_KEY, '{}')
    return dict(state_dict=state, meta=json.loads(meta, object_hook=_decode_tuple))


def to_bytes(checkpoint: Mapping[str, Any]) -> bytes:
    """Serialise a checkpoint's ``state_dict`` and ``meta`` as safetensors. Other keys are lost."""
    _require_safetensors()
    from safetensors.torch import save

    state = {name: tensor.cpu().contiguous() for name, tensor in checkpoint['state_dict'].items()}
    return save(state, {META_KEY: json.dumps(_encode_tuples(checkpoint['meta']))})


def _require_safetensors() -> None:
    if not installed('safetensors'):  # It is missing after an install with --no-deps.
        raise InputError('These weights need a package. Run `pip install safetensors`.')


def _encode_tuples(node: Any) -> Any:
    """Return a copy of nested data in which each tuple is a dict ``{TUPLE_KEY: [...]}``."""
    if isinstance(node, Mapping):
        return {key: _encode_tuples(value) for key, value in node.items()}
    if isinstance(node, tuple):
        return {TUPLE_KEY: _encode_tuples(list(node))}
    return list(map(_encode_tuples, node)) if isinstance(node, list) else node


def _decode_tuple(node: dict) -> Any:
    """Turn a dict ``{TUPLE_KEY: [...]}`` back into a tuple. Return any other dict as it is."""
    return tuple(node[TUPLE_KEY]) if TUPLE_KEY in node else node
