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
    """Return an equivalent config in which registry names replace the classes and functions.

    Unlike a pure-Python config, the result can be edited and saved like any other.
    """
    # A pure-Python config needs no registry, so it may leave `default_scope` empty.
    scope = cfg.get('default_scope') or _package_of(cfg.get('model', {}).get('type'))
    # The names that the file imports appear as top-level keys, and are dropped.
    imported = (type, ModuleType, FunctionType)
    values = {
        key: _replace_types(cfg[key], scope) for key in cfg if not isinstance(cfg[key], imported)
    }
    return Config(dict(values, default_scope=scope), cfg_text=cfg.text, filename=cfg.filename)


def _replace_types(node: Any, scope: str | None) -> Any:
    """Return a copy of a config's value, with each class or function replaced by its name."""
    if isinstance(node, Mapping):
        return {key: _replace_types(node[key], scope) for key in node}
    if isinstance(node, list | tuple):
        children = [_replace_types(child, scope) for child in node]
        return tuple(children) if isinstance(node, tuple) else children
    return _registered_name(node, scope) if isinstance(node, type | FunctionType) else node


def _registered_name(target: Any, scope: str | None) -> str:
    """Return the name under which a class or function is registered, or else its import path.

    The name has a prefix, as in ``mmdet.FPN``, if its library is not the config's ``scope``.
    """
    name = target.__name__
    for library in dict.fromkeys((scope, _package_of(target))):
        if library not in LIBRARIES:
            continue
        for registry in vars(import_module(f'{library}.registry')).values():
            if isinstance(registry, Registry) and find_registered(registry, name) is target:
                return name if library == scope else f'{library}.{name}'
    return f'{target.__module__}.{name}'


def _package_of(value: Any) -> str | None:
    """Return the top-level package that defines a class or function, or None for other values."""
    return value.__module__.partition('.')[0] if isinstance(value, type | FunctionType) else None
