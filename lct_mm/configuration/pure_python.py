"""Turns a pure-Python config, whose types are classes, into one whose types are names."""

from collections.abc import Mapping
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

from mmengine import Config
from mmengine.registry import Registry

from ..upstream import LIBRARIES
from ..upstream.registries import find_registered


def to_registry_names(cfg: Config) -> Config:
    """An equal config that can be edited, inherited from and saved like any other."""
    # Such configs leave `default_scope` empty, since they look nothing up.
    scope = cfg.get('default_scope') or _package(cfg.get('model', {}).get('type'))
    imported = (type, ModuleType, FunctionType)
    values = {key: _plain(cfg[key], scope) for key in cfg if not isinstance(cfg[key], imported)}
    return Config(dict(values, default_scope=scope), cfg_text=cfg.text, filename=cfg.filename)


def _plain(node: Any, scope: str | None) -> Any:
    if isinstance(node, Mapping):
        return {key: _plain(node[key], scope) for key in node}
    if isinstance(node, list | tuple):
        return (tuple if isinstance(node, tuple) else list)(_plain(each, scope) for each in node)
    return _name(node, scope) if isinstance(node, type | FunctionType) else node


def _name(kind: Any, scope: str | None) -> str:
    """The name under which a library has registered a type, or else its import path."""
    for library in dict.fromkeys(filter(None, (scope, _package(kind)))):
        if library not in LIBRARIES:
            continue
        registries = vars(import_module(f'{library}.registry')).values()
        for registry in (each for each in registries if isinstance(each, Registry)):
            if find_registered(registry, kind.__name__) is kind:
                return kind.__name__ if library == scope else f'{library}.{kind.__name__}'
    return f'{kind.__module__}.{kind.__name__}'


def _package(kind: Any) -> str | None:
    return kind.__module__.partition('.')[0] if isinstance(kind, type | FunctionType) else None
