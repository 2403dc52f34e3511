"""Edits a config, and remembers each change with its reason."""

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

ABSENT = object()
#: The most characters of a value that a change shows.
BRIEF = 70


@dataclass(frozen=True)
class Change:
    path: KeyPath
    old: Any
    new: Any
    reason: str

    def __str__(self) -> str:
        texts = [literal(value) for value in (self.old, self.new) if value is not ABSENT]
        shared = len(os.path.commonprefix(texts)) if len(texts) > 1 else 0  # noqa: RUF071
        if shared > BRIEF / 2:  # start at the setting that differs
            texts = ['…' + text[text.rfind('=', 0, shared) + 1 :] for text in texts]
        texts = [text if len(text) <= BRIEF else f'{text[: BRIEF - 1]}…' for text in texts]
        return f'{dotted(self.path)}: {" → ".join(texts)}\n    {self.reason}'


class ConfigEditor:
    """Edits a copy of a config.

    Args:
        source: The config, or its path or name.
        fixed: The settings that the user has given. No edit changes them.
    """

    def __init__(self, source: str | Path | Config, fixed: Sequence[KeyPath] = ()) -> None:
        self.fixed = fixed
        self.base = source if isinstance(source, Config) else read_config(source)
        self.cfg = copy.deepcopy(self.base)
        self.changes: list[Change] = []
        self.variables: dict[str, Any] = {}

    def get(self, path: KeyPath, default: Any = None) -> Any:
        return _at(self.cfg, path, default)

    def set(self, path: KeyPath, value: Any, reason: str) -> None:
        """Change a value. A dict replaces the old one whole."""
        old = self.get(path, ABSENT)
        value = copy.deepcopy(value)
        for inner in self.fixed:
            if inner[: len(path)] == path and (rest := inner[len(path) :]):
                with suppress(LookupError, TypeError):  # the new value may have another structure
                    _at(value, rest[:-1], None)[rest[-1]] = self.get(inner)
        if old == value or self.is_fixed(path):
            return
        for length in range(1, len(path)):
            if self.get(path[:length]) is None:
                self.get(path[: length - 1])[path[length - 1]] = {}
        self.get(path[:-1])[path[-1]] = value
        self.changes.append(Change(path, old, copy.deepcopy(value), reason))

    def is_fixed(self, path: KeyPath) -> bool:
        return any(path[: len(outer)] == outer for outer in self.fixed)

    def define(self, name: str, value: Any) -> Expression:
        """Give a value a name at the top of the file, so that it is stated once."""
        self.variables[name] = value
        return Expression(name)

    def nodes(self, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
        """Every dict at or below ``path``, with its own path."""
        node = self.get(path)
        if isinstance(node, Mapping):
            yield path, node
        if isinstance(node, Mapping | list):
            for key in list(node) if isinstance(node, Mapping) else range(len(node)):
                yield from self.nodes((*path, key))

    def text(self, title: str, folder: Path | None = None) -> str:
        """A config for ``folder`` that inherits from the base and overrides what has changed."""
        paths = list(dict.fromkeys(change.path for change in self.changes))
        outermost = [p for p in paths if not any(p[:n] in paths for n in range(1, len(p)))]
        overrides: dict[Any, Any] = {}
        in_lists = []
        # mmengine lets only a pure-Python config inherit from another, so that one is copied.
        inherits = not is_pure_python(self.base.filename)
        if not inherits:
            outermost, overrides = [], self.cfg.to_dict()
        for path in outermost:
            value = self.get(path)
            if any(isinstance(key, int) for key in path):  # mmengine does not merge lists
                in_lists.append(assignment(f'_base_.{dotted(path)}', value))
                continue
            node = overrides
            for length, key in enumerate(path[:-1], 1):
                was_none = _at(self.base, path[:length], ABSENT) is None
                node = node.setdefault(key, {'_delete_': True} if was_none else {})
            replaces = isinstance(value, Mapping) and _at(self.base, path, ABSENT) is not ABSENT
            node[path[-1]] = {'_delete_': True, **value} if replaces else value
        lines = [assignment(name, value) for name, value in self.variables.items()]
        written: dict[str, str] = {}
        for name, value in overrides.items():
            if name in self.variables:
                continue
            twin = name.replace('test_', 'val_', 1)
            if written.get(twin) == literal(value):
                value = Expression(twin)
            written[name] = literal(value)
            lines.append(assignment(name, value))
        base = [f'_base_ = {self._base_expression(folder)}'] if inherits else []
        return '\n'.join([title, *base, '', *lines, *in_lists, ''])

    def reread(self) -> Config:
        """The config as mmengine will read it from its file."""
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, 'edited.py')).write_text(self.text('# Being edited.'), 'utf-8')
            return Config.fromfile(path)

    def check_destination(self, path: Path) -> None:
        """Refuse to replace a file that the new config inherits from."""
        check_not_an_input([path], [self.base.filename, *config_files(self.base)])

    def save(self, path: Path, command: str, summary: str) -> None:
        self.check_destination(path)
        with atomic_write(path) as partial:
            partial.write_text(self.text(f'{TITLE} {command}`: {summary}', path.parent), 'utf-8')

    def _base_expression(self, folder: Path | None) -> str:
        source = Path(self.base.filename).resolve()
        if shipped_configs().get(source.stem) == source:
            return f"__import__('lct_mm').config({source.stem!r})"
        for library, configs in library_configs().items():
            if source.is_relative_to(configs):
                name = f'{library}::{source.relative_to(configs).as_posix()}'
                # mmengine's own form takes no folder such as `gn+ws`.
                plain = re.match(r'\w+::\w+/', name)
                return literal(name) if plain else f"__import__('lct_mm').config({literal(name)})"
        # mmengine joins this to the file's own folder, so the two can move together.
        return literal(os.path.relpath(source, folder.resolve()) if folder else str(source))


def _at(node: Any, path: KeyPath, default: Any) -> Any:
    for key in path:
        if node is None or (isinstance(key, str) and key not in node):
            return default
        node = node[key]
    return node
