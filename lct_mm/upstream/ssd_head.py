"""mmdet 3.3.0's ``SSDHead`` cannot predict: its base class reads a ``loss_cls`` it never sets."""

from functools import wraps
from typing import Any


def repair(module: Any) -> None:
    """Patch ``SSDHead`` to set ``loss_cls = None``, unless this mmdet version sets it itself."""
    construct = module.SSDHead.__init__
    if 'loss_cls' in construct.__code__.co_names:
        return

    # Set on the instance: a class attribute would hide a subclass's own `loss_cls` module.
    @wraps(construct)
    def construct_with_loss_cls(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        if not hasattr(self, 'loss_cls'):
            self.loss_cls = None

    module.SSDHead.__init__ = construct_with_loss_cls
