"""Operations that mmengine's registries have no public API for."""

from typing import Any


def add_location(registry: Any, module: str) -> None:
    """Have the registry import ``module`` before its next lookup."""
    registry._locations = [*registry._locations, module]
    registry._imported = False


def find_registered(registry: Any, name: str) -> Any:
    """Return the type registered under ``name`` in the registry or its parents, or None.

    Unlike ``Registry.get``, this never tries to import an unknown name as a module.
    """
    while registry is not None:
        registry.import_from_location()
        if name in registry.module_dict:
            return registry.module_dict[name]
        registry = registry.parent
    return None
