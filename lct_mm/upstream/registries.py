"""What mmengine's registries do not offer in public."""

from typing import Any


def add_location(registry: Any, module: str) -> None:
    """Have the registry import ``module`` before its next lookup."""
    registry._locations = [*registry._locations, module]
    registry._imported = False


def find_registered(registry: Any, name: str) -> Any:
    """A registered type, or None. ``Registry.get`` would import any other name as a module."""
    while registry is not None:
        registry.import_from_location()
        if name in registry.module_dict:
            return registry.module_dict[name]
        registry = registry.parent
    return None
