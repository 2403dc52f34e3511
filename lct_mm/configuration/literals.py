"""Values as the Python of a config. Users' text stays text."""

import ast
import os
from collections.abc import Mapping
from dataclasses import dataclass
from keyword import iskeyword
from typing import Any

WIDTH, INDENT = 100, '    '


@dataclass(frozen=True)
class Expression:
    """Python of our own, to be written as it is."""

    text: str

    def __repr__(self) -> str:
        return self.text


def assignment(name: str, value: Any) -> str:
    return _wrapped(f'{name} = ', value, '')


def literal(value: Any) -> str:
    if parts := _parts(value):
        opening, items, closing = parts
        lone = ',' if closing == ')' and opening == '(' and len(items) == 1 else ''
        return opening + ', '.join(label + literal(item) for label, item in items) + lone + closing
    if isinstance(value, str):
        return repr(value).replace('{', r'\x7b')  # mmengine expands {{ ... }} anywhere in a file
    if isinstance(value, float) and not -float('inf') < value < float('inf'):
        return f"float('{value}')"
    if isinstance(value, type):  # mmengine takes a type's import path too
        return repr(f'{value.__module__}.{value.__name__}')
    if isinstance(value, os.PathLike):
        return literal(os.fspath(value))
    return literal(value.tolist()) if hasattr(value, 'tolist') else repr(value)


def parse_assignments(text: str) -> dict[str, Any]:
    """Read a dumped config without running it. Raises ValueError for anything but literals."""

    class DictCalls(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            self.generic_visit(node)
            if getattr(node.func, 'id', None) != 'dict':
                return node
            keys: list[Any] = [ast.Constant(each.arg) for each in node.keywords]
            return node.args[0] if node.args else ast.Dict(keys, [e.value for e in node.keywords])

    statements = DictCalls().visit(ast.parse(text)).body
    return {
        ast.unparse(each.targets[0]): ast.literal_eval(each.value)
        for each in statements
        if isinstance(each, ast.Assign)
    }


def _is_name(key: Any) -> bool:
    # Python would normalise a name that is not ASCII.
    return isinstance(key, str) and key.isascii() and key.isidentifier() and not iskeyword(key)


def _wrapped(label: str, value: Any, indent: str) -> str:
    line, parts = indent + label + literal(value), _parts(value)
    if len(line) < WIDTH or not parts:
        return line
    opening, items, closing = parts
    if not isinstance(value, Mapping) and not any(_parts(item) for _, item in items):
        return '\n'.join(
            [indent + label + opening, *_filled(items, indent + INDENT), indent + closing]
        )
    inner = [_wrapped(name, item, indent + INDENT) + ',' for name, item in items]
    return '\n'.join([indent + label + opening, *inner, indent + closing])


def _filled(items: list[tuple[str, Any]], indent: str) -> list[str]:
    lines: list[str] = []
    for _, item in items:
        text = f'{literal(item)},'
        if lines and len(lines[-1]) + len(text) < WIDTH:
            lines[-1] += f' {text}'
        else:
            lines.append(indent + text)
    return lines


def _parts(value: Any) -> tuple[str, list[tuple[str, Any]], str] | None:
    """A container's brackets, and its items with what precedes each."""
    if isinstance(value, Mapping):
        if all(map(_is_name, value)):
            return 'dict(', [(f'{key}=', item) for key, item in value.items()], ')'
        return '{', [(f'{literal(key)}: ', item) for key, item in value.items()], '}'
    if isinstance(value, list | tuple):
        opening, closing = '[]' if isinstance(value, list) else '()'
        return opening, [('', item) for item in value], closing
    return None
