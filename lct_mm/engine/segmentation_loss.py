"""A segmentation head's loss as mmseg computes it, with faster upsampling and accuracy."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def has_standard_segmentation_loss(head: Any) -> bool:
    """Return True if a head uses mmseg's ``BaseDecodeHead.loss_by_feat``, with no pixel sampler."""
    method = getattr(getattr(head, 'loss_by_feat', None), '__qualname__', '')
    return method == 'BaseDecodeHead.loss_by_feat' and head.sampler is None


class FastSegmentationLoss:
    """Replaces ``loss_by_feat`` in a head that passes :func:`has_standard_segmentation_loss`."""

    def __init__(self, head: Any) -> None:
        self.head = head

    def __call__(self, logits: Tensor, samples: list) -> dict[str, Tensor]:
        """Return the head's losses and ``acc_seg``, for logits upsampled to the masks' size."""
        head = self.head
        labels = torch.cat([sample.gt_sem_seg.data for sample in samples])
        # Bilinear upsampling is done as two matrix products, whose backward pass is fast too.
        row_matrix, column_matrix = (
            _interpolation_matrix(logits, axis, labels.shape[axis], head.align_corners)
            for axis in (-2, -1)
        )
        logits = torch.matmul(
            row_matrix.T.contiguous()[None, None], logits.contiguous() @ column_matrix
        )
        losses: dict[str, Tensor] = {}
        has_several_losses = isinstance(head.loss_decode, nn.ModuleList)
        criterion: Any
        for criterion in head.loss_decode if has_several_losses else [head.loss_decode]:
            loss = criterion(logits, labels, weight=None, ignore_index=head.ignore_index)
            losses[criterion.loss_name] = losses.get(criterion.loss_name, 0) + loss
        return dict(losses, acc_seg=_pixel_accuracy(logits.detach(), labels, head.ignore_index))


def _interpolation_matrix(logits: Tensor, axis: int, size: int, align_corners: bool) -> Tensor:
    """Return the (old size, ``size``) matrix that linearly resizes one axis of the logits."""
    identity = torch.eye(logits.shape[axis], device=logits.device)[None]
    return F.interpolate(identity, size, mode='linear', align_corners=align_corners)[0].to(logits)


def _pixel_accuracy(logits: Tensor, labels: Tensor, ignore_index: int) -> Tensor:
    """Return the percentage of pixels whose label has the highest logit, apart from ignored ones.

    This avoids mmseg's ``topk`` over the classes, which takes longer than the loss itself.
    """
    is_class = labels < logits.shape[1]
    label_logits = logits.gather(1, (labels * is_class)[:, None])[:, 0]
    counted = labels != ignore_index
    correct = (label_logits == logits.amax(dim=1)) & is_class & counted
    return 100 * correct.sum() / counted.sum().clamp(min=1)
