"""Adds our decoder to ``LoadImageFromFile``, whose back ends mmcv keeps in a fixed list.

A step of another name would not do, because the libraries' inferencers look for this one.
A step with any other back end is left as it is.
"""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from ..common.defaults import IMAGE_BACKEND


def register(module: Any, loader_class: Callable[[], type]) -> None:
    """Turn each step that names our back end into the subclass that ``loader_class`` returns."""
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
