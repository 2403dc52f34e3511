"""Writes values as the Python source of a config. A user's string never becomes code."""

import ast
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from keyword import iskeyword
from typing import Any

#: Longer lines are wrapped.
WIDTH = 100
INDENT = '    '


@dataclass(frozen=True)
class Expression:
    """Python source from this package, which is written as it is, without quotes."""

    text: str

    def __repr__(self) -> str:
        return self.text


def assignment(name: str, value: Any) -> str:
    """Return the source of ``name = value``, wrapped over several lines if it is long."""
    return _wrap(f'{name} = ', value, '')


def literal(value: Any) -> str:
    """Return the Python source of a value, on one line.

    A class becomes its import path, a path becomes a string, and an array becomes a list.
    """
    if parts := _split_container(value):
        opening, items, closing = parts
        inside = ', '.join(label + literal(item) for label, item in items)
        if isinstance(value, tuple) and len(items) == 1:
            inside += ','
        return opening + inside + closing
    if isinstance(value, str):
        # Braces are escaped, because mmengine expands {{ ... }} anywhere in a file.
        return repr(value).replace('{', r'\x7b')
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, type):  # mmengine accepts an import path in place of a class.
        return repr(f'{value.__module__}.{value.__name__}')
    if isinstance(value, os.PathLike):
        return literal(os.fspath(value))
    return literal(value.tolist()) if hasattr(value, 'tolist') else repr(value)


def parse_assignments(text: str) -> dict[str, Any]:
    """Return the top-level assignments of a dumped config, without running it.

    Raises ValueError if a value holds anything but literals and calls of ``dict``.
    """
    statements = _DictCallsToLiterals().visit(ast.parse(text)).body
    return {
        ast.unparse(statement.targets[0]): ast.literal_eval(statement.value)
        for statement in statements
        if isinstance(statement, ast.Assign)
    }


class _DictCallsToLiterals(ast.NodeTransformer):
    """Rewrites ``dict(a=1)`` as ``{'a': 1}``, which ``ast.literal_eval`` accepts."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if getattr(node.func, 'id', None) != 'dict':
            return node
        if node.args:
            return node.args[0]
        keys: list[Any] = [ast.Constant(keyword.arg) for keyword in node.keywords]
        return ast.Dict(keys, [keyword.value for keyword in node.keywords])


def _is_keyword_argument(key: Any) -> bool:
    """Return True if a dict's key can be written as a keyword argument of ``dict(...)``."""
    # Python would normalise a name that is not ASCII, and so change the key.
    return isinstance(key, str) and key.isascii() and key.isidentifier() and not iskeyword(key)


def _wrap(label: str, value: Any, indent: str) -> str:
    """Return the indented source of ``label`` and ``value``, with a long container wrapped."""
    line = indent + label + literal(value)
    parts = _split_container(value)
    if len(line) < WIDTH or not parts:
        return line
    opening, items, closing = parts
    if isinstance(value, Mapping) or any(_split_container(item) for _, item in items):
        inner = [_wrap(item_label, item, indent + INDENT) + ',' for item_label, item in items]
    else:
        inner = _fill_lines(items, indent + INDENT)
    return '\n'.join([indent + label + opening, *inner, indent + closing])


def _fill_lines(items: list[tuple[str, Any]], indent: str) -> list[str]:
    """Return the lines of a flat list's items, with as many items on each line as fit."""
    lines: list[str] = []
    for _, item in items:
        text = f'{literal(item)},'
        if lines and len(lines[-1]) + len(text) < WIDTH:
            lines[-1] += f' {text}'
        else:
            lines.append(indent + text)
    return lines


def _split_container(value: Any) -> tuple[str, list[tuple[str, Any]], str] | None:
    """Return a container's opening bracket, items and closing bracket, or None for other values.

    Each item is a pair of the text that precedes it, such as ``'key='``, and its value.
    """
    if isinstance(value, Mapping):
        if all(map(_is_keyword_argument, value)):
            return 'dict(', [(f'{key}=', item) for key, item in value.items()], ')'
        return '{', [(f'{literal(key)}: ', item) for key, item in value.items()], '}'
    if isinstance(value, list | tuple):
        opening, closing = '[]' if isinstance(value, list) else '()'
        return opening, [('', item) for item in value], closing
    return None
