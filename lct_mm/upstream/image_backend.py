"""Adds this package's image decoder as a backend of mmcv's ``LoadImageFromFile``.

mmcv's list of backends is fixed. A transform with a new name would not work either, because the
libraries' inferencers look for this name. Transforms with any other backend are not affected.
"""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from ..common.defaults import IMAGE_BACKEND


def register(module: Any, loader_class: Callable[[], type]) -> None:
    """Patch ``LoadImageFromFile`` so that an instance with our backend becomes our subclass.

    Args:
        module: ``mmcv.transforms.loading``.
        loader_class: Returns the subclass. It is called only when needed, to delay its import.
    """
    stock = module.LoadImageFromFile
    construct = stock.__init__

    @wraps(construct)
    def construct_with_our_backend(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        backend = self.imdecode_backend
        name = backend.get('backend') if isinstance(backend, Mapping) else backend
        if name == IMAGE_BACKEND and type(self) is stock:
            self.__class__ = loader_class()

    stock.__init__ = construct_with_our_backend
