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
    """Takes the place of the features, where the network has run the heads too."""

    by_head: dict[str, Any]


class Network(nn.Module):
    """A model's backbone and neck, and its heads where they are plain.

    It returns a tuple of each head's outputs, or else the features.

    Args:
        model: A whole mmpretrain, mmdet or mmseg model.
        method: ``'loss'`` or ``'predict'``: the method that the outputs are for.
    """

    def __init__(self, model: Any, method: str) -> None:
        super().__init__()
        self.model, self.extract_features = model, model.extract_feat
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
        """Make the model call ``run``, which computes what this network does, for its layers."""
        self.model.extract_feat = partial(self._extract_with, run)
        for name in self.head_forwards:
            getattr(self.model, name).forward = partial(_take_outputs, name)

    def unroute(self) -> None:
        """Give the model its own methods back."""
        self.model.extract_feat = self.extract_features
        for name, forward in self.head_forwards.items():
            getattr(self.model, name).forward = forward

    def _extract_with(self, run: Callable[[Tensor], Any], inputs: Tensor) -> Any:
        outputs = run(inputs)
        if not self.head_forwards:
            return outputs
        return _HeadOutputs(dict(zip(self.head_forwards, outputs, strict=True)))


def _take_outputs(head: str, outputs: _HeadOutputs) -> Any:
    return outputs.by_head[head]


def _defining_class(part: Any, method: str) -> str | None:
    if method in vars(part):  # a hook has replaced it
        return None
    return next((kind.__name__ for kind in type(part).__mro__ if method in vars(kind)), None)
