"""Checkpoints as safetensors files, whose header holds the ``meta`` as JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..common.errors import InputError
from ..upstream import installed

SUFFIX = '.safetensors'
META_KEY = 'lct_mm_meta'
#: JSON has no tuples, and some of the libraries' settings must be tuples.
TUPLE_KEY = '__tuple__'


def load(path: Path) -> dict[str, Any]:
    _require_package()
    from safetensors import safe_open

    with safe_open(path, 'pt') as file:
        state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        meta = (file.metadata() or {}).get(META_KEY, '{}')
    return dict(state_dict=state, meta=json.loads(meta, object_hook=_decode))


def to_bytes(checkpoint: Mapping[str, Any]) -> bytes:
    _require_package()
    from safetensors.torch import save

    state = {name: tensor.cpu().contiguous() for name, tensor in checkpoint['state_dict'].items()}
    return save(state, {META_KEY: json.dumps(_encode(checkpoint['meta']))})


def _require_package() -> None:
    if not installed('safetensors'):  # after an install with --no-deps
        raise InputError('These weights need a package. Run `pip install safetensors`.')


def _encode(node: Any) -> Any:
    if isinstance(node, Mapping):
        return {key: _encode(value) for key, value in node.items()}
    if isinstance(node, tuple):
        return {TUPLE_KEY: _encode(list(node))}
    return list(map(_encode, node)) if isinstance(node, list) else node


def _decode(node: dict) -> Any:
    return tuple(node[TUPLE_KEY]) if TUPLE_KEY in node else node
