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
    """

    def before_train(self, runner: Any) -> None:
        share_class_weights(getattr(runner.bare_model, 'bbox_head', None))


@torch.no_grad()
def share_class_weights(head: Any) -> None:
    """Set each copy of the class weights to their mean, and train them as one from now on."""
    if not has_standard_ssd_loss(head):
        raise InputError(
            'LcTSharedClassesHook needs an SSDHead with the usual loss. Remove the hook.'
        )
    for layers, anchors in zip(head.cls_convs, head.num_base_priors, strict=True):
        conv = layers[-1]
        for parameter in (conv.weight, conv.bias):
            classes = parameter.unflatten(0, (anchors, -1))[:, :-1]
            classes.copy_(classes.mean(dim=0))
        conv.forward = partial(_shared_forward, conv, anchors)
    head.loss_by_feat = _SharedClassesLoss(head)


def _shared_forward(conv: nn.Conv2d, anchors: int, x: Tensor) -> Tensor:
    """In training, return one logit for each class, and then one background logit an anchor."""
    if not conv.training or conv.bias is None:
        return nn.Conv2d.forward(conv, x)
    by_anchor = (parameter.unflatten(0, (anchors, -1)) for parameter in (conv.weight, conv.bias))
    weight, bias = (torch.cat([rows[:, :-1].mean(dim=0), rows[:, -1]]) for rows in by_anchor)
    return F.conv2d(x, weight, bias, padding=conv.padding)


class _SharedClassesLoss(BatchedSSDLoss):
    """SSD's loss on the logits of :func:`_shared_forward`, which are a sixth as many."""

    def background_losses(self, level: Tensor) -> Tensor:
        classes, backgrounds = self._split(level)
        return (classes.float().logsumexp(dim=2, keepdim=True) - backgrounds).flatten(1).exp()

    def anchor_logits(self, level: Tensor, image: Tensor, anchor: Tensor) -> Tensor:
        classes, backgrounds = self._split(level)
        cell = anchor // backgrounds.shape[2]
        return torch.cat([classes[image, cell], backgrounds.flatten(1)[image, anchor, None]], dim=1)

    def _split(self, level: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (batch, cells, classes) and the (batch, cells, anchors) logits of a level."""
        cells = level.permute(0, 2, 3, 1).flatten(1, 2)
        return cells[..., : self.head.num_classes], cells[..., self.head.num_classes :]
