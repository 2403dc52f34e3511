"""Walks the nested dicts of a config."""

from collections.abc import Iterator, Mapping
from typing import Any

#: Keys and list indices, from the top of a config.
KeyPath = tuple[str | int, ...]

SPLITS = ('train', 'val', 'test')


def walk(node: Any) -> Iterator[Any]:
    """Every dict in a config, at any depth."""
    if isinstance(node, Mapping):
        yield node
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from walk(child)


def sources(dataset: Any) -> Iterator[Any]:
    """The datasets that read files, inside any wrappers. Takes a config or a built dataset."""
    parts = dataset if isinstance(dataset, Mapping) else vars(dataset)
    inner = parts.get('datasets') or [parts.get('dataset')]
    if inner[0] is None:
        yield dataset
        return
    for each in inner:
        yield from sources(each)


def dotted(path: KeyPath) -> str:
    steps = (f'.{k}' if isinstance(k, str) and k.isidentifier() else f'[{k!r}]' for k in path)
    return ''.join(steps).removeprefix('.')


def differences(old: Any, new: Any, path: KeyPath = ()) -> Iterator[KeyPath]:
    """The paths at which two configs differ. A missing key equals None, and a tuple a list."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in dict.fromkeys([*old, *new]):
            yield from differences(old.get(key), new.get(key), (*path, key))
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(pair[0], pair[1], (*path, index))
    elif old != new:
        yield path
