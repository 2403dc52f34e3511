"""Trains an SSD head's class weights as one set for all the anchors of a level."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from torch import Tensor, nn

from ...common.errors import InputError
from ..ssd_loss import BatchedSSDLoss, has_standard_ssd_loss


@HOOKS.register_module()
class LcTSharedClassesHook(Hook):
    """Makes the anchors of each level of an ``SSDHead`` share their weights for the classes.

    SSD has separate class weights for each anchor, so a rare class's weights see few boxes. Under
    this hook only the background's weights differ between anchors. The head keeps its layout, with
    equal copies of the shared weights, so its checkpoints are those of a plain ``SSDHead``. Each
    copy gets the same gradient, which keeps the copies equal under Adam and SGD.

    The hook takes no arguments. It needs ``LcTRunner``, and an ``SSDHead`` with the usual loss.

    Example:
        >>> custom_hooks = [dict(type='LcTSharedClassesHook')]
    """

    def before_train(self, runner: Any) -> None:
        """Tie the class weights of the model's ``bbox_head``."""
        share_class_weights(getattr(runner.bare_model, 'bbox_head', None))


@torch.no_grad()
def share_class_weights(head: Any) -> None:
    """Set each anchor's class weights to their level's mean, and make them train as one set."""
    if not has_standard_ssd_loss(head):
        raise InputError(
            'LcTSharedClassesHook needs an SSDHead with the usual loss. Remove the hook.'
        )
    for layers, anchors in zip(head.cls_convs, head.num_base_priors, strict=True):
        conv = layers[-1]
        for parameter in (conv.weight, conv.bias):
            class_weights = parameter.unflatten(0, (anchors, -1))[:, :-1]
            class_weights.copy_(class_weights.mean(dim=0))
        conv.forward = partial(_shared_forward, conv, anchors)
    head.loss_by_feat = _SharedClassesLoss(head)


def _shared_forward(conv: nn.Conv2d, anchors: int, x: Tensor) -> Tensor:
    """Apply a level's class convolution with weights that its ``anchors`` per cell share.

    In training, the output has one channel for each class, and then one background channel for each
    anchor. In eval mode, it has the usual layout of an ``SSDHead``.
    """
    if not conv.training or conv.bias is None:
        return nn.Conv2d.forward(conv, x)
    by_anchor = (parameter.unflatten(0, (anchors, -1)) for parameter in (conv.weight, conv.bias))
    weight, bias = (torch.cat([rows[:, :-1].mean(dim=0), rows[:, -1]]) for rows in by_anchor)
    return F.conv2d(x, weight, bias, padding=conv.padding)


class _SharedClassesLoss(BatchedSSDLoss):
    """SSD's loss on the logits of :func:`_shared_forward`, a sixth as many as the usual ones."""

    def background_losses(self, level: Tensor) -> Tensor:
        classes, backgrounds = self._split(level)
        return (classes.float().logsumexp(dim=2, keepdim=True) - backgrounds).flatten(1).exp()

    def anchor_logits(self, level: Tensor, image: Tensor, anchor: Tensor) -> Tensor:
        classes, backgrounds = self._split(level)
        cell = anchor // backgrounds.shape[2]
        return torch.cat([classes[image, cell], backgrounds.flatten(1)[image, anchor, None]], dim=1)

    def _split(self, level: Tensor) -> tuple[Tensor, Tensor]:
        """Return a level's (batch, cells, classes) and (batch, cells, anchors) logits.

        The first are the shared class logits, and the second are the anchors' background logits.
        """
        cells = level.permute(0, 2, 3, 1).flatten(1, 2)
        return cells[..., : self.head.num_classes], cells[..., self.head.num_classes :]
