"""Separates a model's layers from its loss and decoding, so that they can run as one graph."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn

from ..configuration.building import HEADS

#: In these classes, ``loss`` and ``predict`` pass the features to the head's ``forward``, and
#: use only what that returns.
PLAIN_MODELS = ('ImageClassifier', 'SingleStageDetector', 'EncoderDecoder')
PLAIN_HEADS = ('ClsHead', 'BaseDenseHead', 'BaseDecodeHead')


class _HeadOutputs(NamedTuple):
    """What ``extract_feat`` returns in place of the features, if the heads have already run."""

    by_head: dict[str, Any]


class Network(nn.Module):
    """A model's layers as one module, without the model's loss or decoding.

    It holds the backbone and the neck. It also holds the heads if they are plain, which means that
    ``method`` comes from one of ``PLAIN_MODELS`` in the model and one of ``PLAIN_HEADS`` in each
    head. ``forward`` then returns a tuple of each head's outputs, and otherwise the features.

    Args:
        model: A whole mmpretrain, mmdet or mmseg model.
        method: ``'loss'`` or ``'predict'``: the method that the outputs are for.
    """

    def __init__(self, model: Any, method: str) -> None:
        super().__init__()
        self.model = model
        self.extract_features = model.extract_feat
        heads: dict[str, Any] = {name: getattr(model, name, None) for name in HEADS}
        if method == 'predict':
            del heads['auxiliary_head']
        heads = {name: head for name, head in heads.items() if head is not None}
        is_plain = _defining_class(model, method) in PLAIN_MODELS and all(
            _defining_class(head, method) in PLAIN_HEADS for head in heads.values()
        )
        self.head_forwards = {name: head.forward for name, head in heads.items() if is_plain}

    def forward(self, inputs: Tensor) -> Any:
        features = self.extract_features(inputs)
        if not self.head_forwards:
            return features
        return tuple(forward(features) for forward in self.head_forwards.values())

    def route(self, run: Callable[[Tensor], Any]) -> None:
        """Make the model call ``run`` in place of its own layers, until :meth:`unroute`.

        ``run`` must compute the same as this network, as a compiled or exported copy does.
        """
        self.model.extract_feat = partial(self._extract_with, run)
        for name in self.head_forwards:
            getattr(self.model, name).forward = partial(_stored_head_output, name)

    def unroute(self) -> None:
        """Undo :meth:`route`, so that the model runs its own layers again."""
        self.model.extract_feat = self.extract_features
        for name, forward in self.head_forwards.items():
            getattr(self.model, name).forward = forward

    def _extract_with(self, run: Callable[[Tensor], Any], inputs: Tensor) -> Any:
        """Replace ``extract_feat``: return the features, or the heads' outputs, from ``run``."""
        outputs = run(inputs)
        if not self.head_forwards:
            return outputs
        return _HeadOutputs(dict(zip(self.head_forwards, outputs, strict=True)))


def _stored_head_output(head: str, outputs: _HeadOutputs) -> Any:
    """Replace a head's ``forward``: return the output that the network computed for that head."""
    return outputs.by_head[head]


def _defining_class(part: Any, method: str) -> str | None:
    """Return the name of the class from which a model or a head gets a method.

    Returns None if no class defines the method, or if it was replaced on the instance.
    """
    if method in vars(part):  # A hook has replaced the method.
        return None
    return next((base.__name__ for base in type(part).__mro__ if method in vars(base)), None)
