"""Runs a callback right after a module is imported."""

import sys
from collections import defaultdict
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_pending: dict[str, list[Callable[[ModuleType], None]]] = defaultdict(list)


def when_imported(name: str, callback: Callable[[ModuleType], None]) -> None:
    """Call ``callback`` with the module: now if it has been imported, or else once it is."""
    if sys.modules.get(name):
        callback(sys.modules[name])
        return
    _pending[name].append(callback)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    """An import finder that makes a module run its pending callbacks once it has been executed."""

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _pending:
            return None
        specs = (
            finder.find_spec(name, path, target)
            for finder in sys.meta_path
            if finder is not _Finder
        )
        spec: Any = next(filter(None, specs), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_notify(module: ModuleType) -> None:
                execute(module)
                for callback in _pending.pop(module.__name__, ()):
                    callback(module)

            spec.loader.exec_module = execute_and_notify
        return spec
