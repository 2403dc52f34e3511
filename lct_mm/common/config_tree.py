"""Walks the nested dicts of a config."""

from collections.abc import Iterator, Mapping
from typing import Any

#: Keys and list indices, from the top of a config.
KeyPath = tuple[str | int, ...]

SPLITS = ('train', 'val', 'test')


def walk(node: Any) -> Iterator[Any]:
    """Yield every dict in a config, at any depth, starting with ``node`` itself if it is one."""
    if isinstance(node, Mapping):
        yield node
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from walk(child)


def leaf_datasets(dataset: Any) -> Iterator[Any]:
    """Yield the datasets that read files, looking inside wrappers such as ``ConcatDataset``.

    ``dataset`` is a config or a built dataset, and the results are of the same kind.
    """
    parts = dataset if isinstance(dataset, Mapping) else vars(dataset)
    inner = parts.get('datasets') or [parts.get('dataset')]
    if inner[0] is None:
        yield dataset
        return
    for wrapped in inner:
        yield from leaf_datasets(wrapped)


def dotted(path: KeyPath) -> str:
    """Format a key path as Python would access it, such as ``model.neck.in_channels[0]``."""
    steps = (
        f'.{key}' if isinstance(key, str) and key.isidentifier() else f'[{key!r}]' for key in path
    )
    return ''.join(steps).removeprefix('.')


def differences(old: Any, new: Any, path: KeyPath = ()) -> Iterator[KeyPath]:
    """Yield the key paths at which two configs differ.

    A missing key counts as None, and a tuple equals a list with the same items.
    """
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in dict.fromkeys([*old, *new]):
            yield from differences(old.get(key), new.get(key), (*path, key))
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        for index, (old_item, new_item) in enumerate(zip(old, new, strict=True)):
            yield from differences(old_item, new_item, (*path, index))
    elif old != new:
        yield path
