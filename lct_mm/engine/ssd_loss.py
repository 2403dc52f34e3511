"""SSD's matching and loss as mmdet computes them, for a whole batch and without a wait per image.

Only the positive anchors and the hardest negatives enter the loss, so only their rows of the
logits are taken through the softmax with gradients.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

#: How many overlaps are computed at a time: what stays in a core's cache, or fills a GPU.
CHUNK = {'cpu': 500_000, 'cuda': 50_000_000}


#: Under `learn_backgrounds`, an image without objects gives the batch's mean number of hard
#: negatives, and at least this many.
MIN_BACKGROUND_NEGATIVES = 16


def is_ssd(head: Any) -> bool:
    return type(head).__name__ == 'SSDHead'


def has_standard_ssd_loss(head: Any) -> bool:
    """Whether a head is mmdet's SSD head with the settings of every published config."""
    if not is_ssd(head) or not head.train_cfg:
        return False
    assigner, cfg = head.assigner, head.train_cfg
    kinds = (assigner, head.sampler, getattr(assigner, 'iou_calculator', None))
    return (
        [type(each).__name__ for each in kinds]
        == ['MaxIoUAssigner', 'PseudoSampler', 'BboxOverlaps2D']
        and assigner.pos_iou_thr == assigner.neg_iou_thr > 0
        and assigner.match_low_quality
        and assigner.ignore_iof_thr <= 0
        and not (assigner.gt_max_assign_all or assigner.perm_repeat_gt_cfg)
        and not (assigner.iou_calculator.dtype or head.reg_decoded_bbox)
        and cfg['allowed_border'] < 0
        and cfg['pos_weight'] <= 0
    )


class BatchedSSDLoss:
    """Takes the place of such a head's ``loss_by_feat``."""

    def __init__(self, head: Any) -> None:
        self.head = head

    def __call__(
        self, logits: list[Tensor], offsets: list[Tensor], objects: list, metas: list, *_: Any
    ) -> dict[str, Tensor]:
        head, device = self.head, logits[0].device
        sizes, generator = [each.shape[-2:] for each in logits], head.prior_generator
        anchors = torch.cat(generator.grid_priors(sizes, device=device))
        shapes = [tuple(meta['pad_shape']) for meta in metas]
        inside = {
            each: torch.cat(generator.valid_flags(sizes, each, device)) for each in set(shapes)
        }
        valid = torch.stack([inside[each] for each in shapes])  # (batch, anchors)
        boxes = [getattr(each.bboxes, 'tensor', each.bboxes) for each in objects]
        labels = pad_sequence([each.labels for each in objects], batch_first=True)

        image, anchor, box = self._match(boxes, anchors, valid)
        positives = torch.zeros_like(valid).index_put_((image, anchor), valid.new_ones(()))
        targets = torch.full_like(valid, head.num_classes, dtype=torch.long)
        targets[image, anchor] = labels[image, box]
        losses = [self.background_losses(level.detach()) for level in logits]
        chosen = positives | self._hard_negatives(torch.cat(losses, dim=1), positives, valid)

        counts = [each.shape[1] for each in losses]
        places = [torch.where(mask) for mask in chosen.split(counts, 1)]
        wanted = [each[at] for each, at in zip(targets.split(counts, 1), places, strict=True)]
        picked = [self.anchor_logits(level, *at) for level, at in zip(logits, places, strict=True)]
        rows = torch.cat(picked).float()
        loss_cls = F.cross_entropy(rows, torch.cat(wanted), reduction='sum')

        shifts = torch.cat([_rows(each, 4) for each in offsets], dim=1)[image, anchor].float()
        truth = pad_sequence(boxes, batch_first=True)[image, box]
        encoded = head.bbox_coder.encode(anchors[anchor], truth)
        beta = head.train_cfg['smoothl1_beta']
        loss_bbox = F.smooth_l1_loss(shifts, encoded, reduction='sum', beta=beta)
        total = positives.sum(dim=1).clamp(min=1).sum()
        return dict(loss_cls=loss_cls / total, loss_bbox=loss_bbox / total)

    def background_losses(self, level: Tensor) -> Tensor:
        """Return (batch, anchors) positive numbers that rise with the loss as background."""
        flat = _rows(level, self.head.cls_out_channels).flatten(0, 1)
        parts = flat.split(CHUNK.get(level.device.type, flat.numel()) // (4 * flat.shape[1]) + 1)
        sums = [(part - part[:, -1:]).exp_().sum(dim=1) for part in map(Tensor.float, parts)]
        return torch.cat(sums).view(len(level), -1)  # the loss is the logarithm of this

    def anchor_logits(self, level: Tensor, image: Tensor, anchor: Tensor) -> Tensor:
        """Return the (count, classes + 1) logits of some of a level's anchors."""
        return _rows(level, self.head.cls_out_channels)[image, anchor]

    @torch.no_grad()
    def _match(self, boxes: list[Tensor], anchors: Tensor, valid: Tensor) -> tuple[Tensor, ...]:
        """The image, anchor and box of each positive."""
        assigner, counts = self.head.assigner, [len(each) for each in boxes]
        padded, edges = pad_sequence(boxes, batch_first=True), anchors.T.contiguous()
        numbers = torch.arange(padded.shape[1], device=anchors.device)
        real = numbers < torch.tensor(counts).to(anchors.device, non_blocking=True)[:, None]
        positive = torch.zeros_like(valid)
        forced = torch.full_like(valid, -1, dtype=torch.long)
        if not max(counts):
            image, anchor = torch.where(positive)
            return image, anchor, anchor
        step = max(1, CHUNK.get(anchors.device.type, 0) // (max(counts) * len(anchors)))
        for start in range(0, len(boxes), step):
            part = slice(start, start + step)
            if not (count := max(counts[part])):
                continue
            # A padding box has no area, and so overlaps nothing.
            overlaps = _iou(padded[part, :count, :, None].unbind(2), edges)
            overlaps.sub_((~valid[part, None]) * 2.0)
            positive[part] = overlaps.amax(dim=1) >= assigner.pos_iou_thr
            # Each box takes its best anchor too. Of two boxes, the later one wins.
            best, at = overlaps.max(dim=2)
            takes = real[part, :count] & (best >= assigner.min_pos_iou)
            forced[part].scatter_reduce_(1, at, torch.where(takes, numbers[:count], -1), 'amax')
        image, anchor = torch.where(positive | (forced >= 0))
        nearest = _iou(padded[image].unbind(2), edges[:, anchor, None]).argmax(dim=1)
        own = forced[image, anchor]
        return image, anchor, torch.where(own >= 0, own, nearest)

    @torch.no_grad()
    def _hard_negatives(self, losses: Tensor, positives: Tensor, valid: Tensor) -> Tensor:
        candidates = valid & ~positives
        wanted = self.head.train_cfg['neg_pos_ratio'] * positives.sum(dim=1, keepdim=True)
        if self.head.train_cfg.get('learn_backgrounds'):  # mmdet takes none from such an image
            usual = wanted.float().mean().long().clamp(min=MIN_BACKGROUND_NEGATIVES)
            wanted = torch.where(wanted > 0, wanted, usual)
        most = min(int(wanted.max()), losses.shape[1])
        hardest = losses.masked_fill_(~candidates, -1).topk(most, dim=1).indices
        taken = torch.arange(most, device=losses.device) < wanted
        return torch.zeros_like(valid).scatter_(1, hardest, taken) & candidates


def _rows(level: Tensor, width: int) -> Tensor:
    """A level's map as (batch, anchors, width). With its channels last, this copies nothing."""
    return level.permute(0, 2, 3, 1).reshape(len(level), -1, width)


def _iou(boxes: Sequence[Tensor], anchors: Tensor) -> Tensor:
    """Of boxes and anchors that are given edge by edge, with mmdet's rounding."""
    (left, top, right, bottom), (a_left, a_top, a_right, a_bottom) = boxes, anchors
    width = torch.minimum(right, a_right).sub_(torch.maximum(left, a_left)).clamp_(min=0)
    height = torch.minimum(bottom, a_bottom).sub_(torch.maximum(top, a_top)).clamp_(min=0)
    overlap = width.mul_(height)
    areas = (right - left) * (bottom - top) + (a_right - a_left) * (a_bottom - a_top)
    return overlap.div_(areas.sub_(overlap).clamp_(min=1e-6))
