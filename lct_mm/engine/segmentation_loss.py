"""A segmentation head's loss as mmseg computes it, without its two slow steps."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def has_standard_segmentation_loss(head: Any) -> bool:
    method = getattr(getattr(head, 'loss_by_feat', None), '__qualname__', '')
    return method == 'BaseDecodeHead.loss_by_feat' and head.sampler is None


class FastSegmentationLoss:
    """Takes the place of such a head's ``loss_by_feat``."""

    def __init__(self, head: Any) -> None:
        self.head = head

    def __call__(self, logits: Tensor, samples: list) -> dict[str, Tensor]:
        head = self.head
        labels = torch.cat([each.gt_sem_seg.data for each in samples])
        # As two matrix products, bilinear enlarging has a fast backward pass too.
        down, across = (
            _interpolation(logits, axis, labels.shape[axis], head.align_corners)
            for axis in (-2, -1)
        )
        logits = torch.matmul(down.T.contiguous()[None, None], logits.contiguous() @ across)
        losses: dict[str, Tensor] = {}
        several = isinstance(head.loss_decode, nn.ModuleList)
        criterion: Any
        for criterion in head.loss_decode if several else [head.loss_decode]:
            loss = criterion(logits, labels, weight=None, ignore_index=head.ignore_index)
            losses[criterion.loss_name] = losses.get(criterion.loss_name, 0) + loss
        return dict(losses, acc_seg=_accuracy(logits.detach(), labels, head.ignore_index))


def _interpolation(logits: Tensor, axis: int, size: int, align_corners: bool) -> Tensor:
    """The (old size, new size) matrix that enlarges one axis."""
    identity = torch.eye(logits.shape[axis], device=logits.device)[None]
    return F.interpolate(identity, size, mode='linear', align_corners=align_corners)[0].to(logits)


def _accuracy(logits: Tensor, labels: Tensor, ignore_index: int) -> Tensor:
    """In percent. mmseg's ``topk`` over the classes takes longer than the loss."""
    predicted = labels < logits.shape[1]
    own = logits.gather(1, (labels * predicted)[:, None])[:, 0]
    counted = labels != ignore_index
    right = (own == logits.amax(dim=1)) & predicted & counted
    return 100 * right.sum() / counted.sum().clamp(min=1)
