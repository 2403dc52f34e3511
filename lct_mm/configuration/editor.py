"""Edits a config, records each change with its reason, and writes the result as a child config."""

import copy
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import Config

from ..common.config_tree import KeyPath, dotted
from ..common.files import atomic_write, check_not_an_input
from ..upstream.lazy_config import is_pure_python
from .literals import Expression, assignment, literal
from .origins import TITLE, config_files
from .reading import read_config
from .shipped import library_configs, shipped_configs

#: Stands for a setting that a config does not have, as opposed to one that is None.
ABSENT = object()
#: A printed change shows at most this many characters of each value.
MAX_VALUE_LENGTH = 70


@dataclass(frozen=True)
class Change:
    """One edit of a config: the setting's path, its old and new values, and the reason."""

    path: KeyPath
    #: It is ``ABSENT`` if the config did not have the setting.
    old: Any
    new: Any
    reason: str

    def __str__(self) -> str:
        """Return ``path: old → new`` with long values shortened, and the reason on a new line."""
        texts = [literal(value) for value in (self.old, self.new) if value is not ABSENT]
        shared = len(os.path.commonprefix(texts)) if len(texts) > 1 else 0  # noqa: RUF071
        if shared > MAX_VALUE_LENGTH / 2:
            # A long common start is cut, so that the first setting that differs is visible.
            texts = ['…' + text[text.rfind('=', 0, shared) + 1 :] for text in texts]
        texts = [
            text if len(text) <= MAX_VALUE_LENGTH else f'{text[: MAX_VALUE_LENGTH - 1]}…'
            for text in texts
        ]
        return f'{dotted(self.path)}: {" → ".join(texts)}\n    {self.reason}'


class ConfigEditor:
    """Edits a copy of a config, and records the changes.

    Args:
        source: The config, or its path or name.
        fixed: The paths of the settings that the user has given. No edit changes them.

    Attributes:
        base: The config before any edit.
        cfg: The edited copy.
        changes: The changes so far, in order.
        variables: The values that :meth:`define` has named.
    """

    def __init__(self, source: str | Path | Config, fixed: Sequence[KeyPath] = ()) -> None:
        self.fixed = fixed
        self.base = source if isinstance(source, Config) else read_config(source)
        self.cfg = copy.deepcopy(self.base)
        self.changes: list[Change] = []
        self.variables: dict[str, Any] = {}

    def get(self, path: KeyPath, default: Any = None) -> Any:
        """Return the value at ``path`` in the edited config, or ``default`` if it is missing."""
        return _value_at(self.cfg, path, default)

    def set(self, path: KeyPath, value: Any, reason: str) -> None:
        """Set a copy of ``value`` at ``path``, and record the change with its reason.

        A dict replaces the old one and is not merged with it, but fixed settings inside it keep
        their values. Nothing happens if the value is unchanged or the path is fixed.
        """
        old = self.get(path, ABSENT)
        value = copy.deepcopy(value)
        for fixed_path in self.fixed:
            if len(fixed_path) > len(path) and fixed_path[: len(path)] == path:
                inner_path = fixed_path[len(path) :]
                # The new value may have another structure, with no place for the fixed setting.
                with suppress(LookupError, TypeError):
                    _value_at(value, inner_path[:-1], None)[inner_path[-1]] = self.get(fixed_path)
        if old == value or self.is_fixed(path):
            return
        # A parent that is missing or None becomes an empty dict.
        for length in range(1, len(path)):
            if self.get(path[:length]) is None:
                self.get(path[: length - 1])[path[length - 1]] = {}
        self.get(path[:-1])[path[-1]] = value
        self.changes.append(Change(path, old, copy.deepcopy(value), reason))

    def is_fixed(self, path: KeyPath) -> bool:
        """Return True if ``path`` is a fixed setting, or lies inside one."""
        return any(path[: len(fixed_path)] == fixed_path for fixed_path in self.fixed)

    def define(self, name: str, value: Any) -> Expression:
        """Define a variable at the top of the written file, and return a reference to it."""
        self.variables[name] = value
        return Expression(name)

    def nodes(self, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
        """Yield ``(path, dict)`` for every dict at or below ``path``, through dicts and lists."""
        node = self.get(path)
        if isinstance(node, Mapping):
            yield path, node
        if isinstance(node, Mapping | list):
            keys = list(node) if isinstance(node, Mapping) else range(len(node))
            for key in keys:
                yield from self.nodes((*path, key))

    def text(self, title: str, folder: Path | None = None) -> str:
        """Return the source of a config that inherits from the base and overrides the changes.

        Args:
            title: The first line, which is a comment.
            folder: Where the file will be saved. The base's path is written relative to it.
        """
        if is_pure_python(self.base.filename):
            # mmengine lets only a pure-Python config inherit from another, so this base is copied.
            header = [title]
            overrides = self.cfg.to_dict()
            list_edits: list[str] = []
        else:
            header = [title, f'_base_ = {self._base_expression(folder)}']
            overrides, list_edits = self._overrides()

        lines = [assignment(name, value) for name, value in self.variables.items()]
        written: dict[str, str] = {}
        for name, value in overrides.items():
            if name in self.variables:
                continue
            # A test setting that equals its validation setting is written as a reference to it.
            val_name = name.replace('test_', 'val_', 1)
            if written.get(val_name) == literal(value):
                value = Expression(val_name)
            written[name] = literal(value)
            lines.append(assignment(name, value))
        return '\n'.join([*header, '', *lines, *list_edits, ''])

    def reread(self) -> Config:
        """Return the edited config as mmengine reads it from a file, with variables resolved."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, 'edited.py')
            path.write_text(self.text('# Being edited.'), 'utf-8')
            return Config.fromfile(path)

    def check_destination(self, path: Path) -> None:
        """Raise if writing to ``path`` would replace a file that the new config inherits from."""
        check_not_an_input([path], [self.base.filename, *config_files(self.base)])

    def save(self, path: Path, command: str, summary: str) -> None:
        """Write the config to ``path``, under a comment that names the command and the summary."""
        self.check_destination(path)
        with atomic_write(path) as partial:
            partial.write_text(self.text(f'{TITLE} {command}`: {summary}', path.parent), 'utf-8')

    def _overrides(self) -> tuple[dict[Any, Any], list[str]]:
        """Return what a child config must state to turn the base into the edited config.

        Returns:
            The nested dict that mmengine merges into the base, and the ``_base_.a[0].b = ...``
            statements for the changes inside lists, which mmengine does not merge.
        """
        changed_paths = list(dict.fromkeys(change.path for change in self.changes))
        overrides: dict[Any, Any] = {}
        list_edits = []
        for path in changed_paths:
            if any(path[:length] in changed_paths for length in range(1, len(path))):
                continue  # A parent has changed too, and its value includes this one.
            value = self.get(path)
            if any(isinstance(key, int) for key in path):
                list_edits.append(assignment(f'_base_.{dotted(path)}', value))
                continue
            node = overrides
            for length, key in enumerate(path[:-1], 1):
                # mmengine cannot merge a dict into None, so `_delete_` makes it replace that.
                was_none = _value_at(self.base, path[:length], ABSENT) is None
                node = node.setdefault(key, {'_delete_': True} if was_none else {})
            is_in_base = _value_at(self.base, path, ABSENT) is not ABSENT
            if isinstance(value, Mapping) and is_in_base:
                value = {'_delete_': True, **value}
            node[path[-1]] = value
        return overrides, list_edits

    def _base_expression(self, folder: Path | None) -> str:
        """Return the Python expression by which a config in ``folder`` names the base config.

        A shipped config or a library's config is referred to by name, and any other by its path.
        """
        source = Path(self.base.filename).resolve()
        if shipped_configs().get(source.stem) == source:
            return f"__import__('lct_mm').config({source.stem!r})"
        for library, configs in library_configs().items():
            if source.is_relative_to(configs):
                name = f'{library}::{source.relative_to(configs).as_posix()}'
                if re.match(r'\w+::\w+/', name):
                    return literal(name)
                # mmengine's own `library::path` syntax rejects a folder name such as `gn+ws`.
                return f"__import__('lct_mm').config({literal(name)})"
        # mmengine resolves a relative path from the child's folder, so both can be moved together.
        return literal(os.path.relpath(source, folder.resolve()) if folder else str(source))


def _value_at(node: Any, path: KeyPath, default: Any) -> Any:
    """Return the value at ``path``, or ``default`` if a key is missing or a parent is None."""
    for key in path:
        if node is None or (isinstance(key, str) and key not in node):
            return default
        node = node[key]
    return node
