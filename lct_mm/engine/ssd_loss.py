"""SSD's anchor matching and loss as mmdet computes them, but for a whole batch at once.

mmdet loops over the images, and waits for the device at each one.

Only the positive anchors and the hardest negatives enter the loss, so only their rows of the
logits are taken through the softmax with gradients.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

#: How many overlaps are computed at a time: as many as stay in a core's cache, or keep a GPU busy.
OVERLAPS_PER_CHUNK = {'cpu': 500_000, 'cuda': 50_000_000}

#: Under `learn_backgrounds`, an image without objects gives the batch's mean number of hard
#: negatives, and at least this many.
MIN_BACKGROUND_NEGATIVES = 16


def is_ssd(head: Any) -> bool:
    """Return True if a head is an ``SSDHead``, and not a subclass of it."""
    return type(head).__name__ == 'SSDHead'


def has_standard_ssd_loss(head: Any) -> bool:
    """Return True if a head is mmdet's SSD head with the settings of every published config."""
    if not is_ssd(head) or not head.train_cfg:
        return False
    assigner, cfg = head.assigner, head.train_cfg
    components = (assigner, head.sampler, getattr(assigner, 'iou_calculator', None))
    return (
        [type(component).__name__ for component in components]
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
    """Replaces ``loss_by_feat`` in a head for which :func:`has_standard_ssd_loss` holds."""

    def __init__(self, head: Any) -> None:
        self.head = head

    def __call__(
        self, logits: list[Tensor], offsets: list[Tensor], objects: list, metas: list, *_: Any
    ) -> dict[str, Tensor]:
        """Return a batch's ``loss_cls`` and ``loss_bbox``.

        Args:
            logits: The head's class map for each feature level.
            offsets: The head's box regression map for each feature level.
            objects: Each image's ground truth, with ``bboxes`` and ``labels``.
            metas: Each image's meta information, with ``pad_shape``.
        """
        head = self.head
        device = logits[0].device
        sizes = [level.shape[-2:] for level in logits]
        generator = head.prior_generator
        anchors = torch.cat(generator.grid_priors(sizes, device=device))
        shapes = [tuple(meta['pad_shape']) for meta in metas]
        valid_by_shape = {
            shape: torch.cat(generator.valid_flags(sizes, shape, device)) for shape in set(shapes)
        }
        valid = torch.stack([valid_by_shape[shape] for shape in shapes])  # (batch, anchors)
        boxes = [getattr(truth.bboxes, 'tensor', truth.bboxes) for truth in objects]
        labels = pad_sequence([truth.labels for truth in objects], batch_first=True)

        # The loss takes the positive anchors and the hardest negatives.
        image, anchor, box = self._match(boxes, anchors, valid)
        positives = torch.zeros_like(valid).index_put_((image, anchor), valid.new_ones(()))
        targets = torch.full_like(valid, head.num_classes, dtype=torch.long)
        targets[image, anchor] = labels[image, box]
        losses = [self.background_losses(level.detach()) for level in logits]
        chosen = positives | self._hard_negatives(torch.cat(losses, dim=1), positives, valid)

        # The chosen rows are gathered level by level, so that the whole maps are never joined.
        anchor_counts = [level_losses.shape[1] for level_losses in losses]
        chosen_logits, chosen_targets = [], []
        for level, level_chosen, level_targets in zip(
            logits, chosen.split(anchor_counts, 1), targets.split(anchor_counts, 1), strict=True
        ):
            indices = torch.where(level_chosen)
            chosen_logits.append(self.anchor_logits(level, *indices))
            chosen_targets.append(level_targets[indices])
        rows = torch.cat(chosen_logits).float()
        loss_cls = F.cross_entropy(rows, torch.cat(chosen_targets), reduction='sum')

        all_offsets = torch.cat([_anchor_rows(level, 4) for level in offsets], dim=1)
        predicted = all_offsets[image, anchor].float()
        matched_boxes = pad_sequence(boxes, batch_first=True)[image, box]
        encoded = head.bbox_coder.encode(anchors[anchor], matched_boxes)
        beta = head.train_cfg['smoothl1_beta']
        loss_bbox = F.smooth_l1_loss(predicted, encoded, reduction='sum', beta=beta)
        total = positives.sum(dim=1).clamp(min=1).sum()
        return dict(loss_cls=loss_cls / total, loss_bbox=loss_bbox / total)

    def background_losses(self, level: Tensor) -> Tensor:
        """Return (batch, anchors) positive values that rank a level's anchors as hard negatives.

        A value rises with the loss that its anchor would have if its target were the background.
        """
        rows = _anchor_rows(level, self.head.cls_out_channels).flatten(0, 1)
        rows_per_chunk = (
            OVERLAPS_PER_CHUNK.get(level.device.type, rows.numel()) // (4 * rows.shape[1]) + 1
        )
        chunks = map(Tensor.float, rows.split(rows_per_chunk))
        sums = [(chunk - chunk[:, -1:]).exp_().sum(dim=1) for chunk in chunks]
        return torch.cat(sums).view(len(level), -1)  # The loss is the logarithm of this sum.

    def anchor_logits(self, level: Tensor, image: Tensor, anchor: Tensor) -> Tensor:
        """Return the (count, classes + 1) logits of a level at these image and anchor indices."""
        return _anchor_rows(level, self.head.cls_out_channels)[image, anchor]

    @torch.no_grad()
    def _match(self, boxes: list[Tensor], anchors: Tensor, valid: Tensor) -> tuple[Tensor, ...]:
        """Assign anchors to ground-truth boxes, as mmdet's ``MaxIoUAssigner`` does.

        Args:
            boxes: Each image's (boxes, 4) ground truth.
            anchors: The (anchors, 4) boxes of all levels.
            valid: A (batch, anchors) mask of the anchors that lie inside each padded image.

        Returns:
            Three index tensors: the image, the anchor and the box of each positive anchor.
        """
        assigner = self.head.assigner
        counts = [len(image_boxes) for image_boxes in boxes]
        padded = pad_sequence(boxes, batch_first=True)
        anchor_edges = anchors.T.contiguous()
        box_indices = torch.arange(padded.shape[1], device=anchors.device)
        is_real = box_indices < torch.tensor(counts).to(anchors.device, non_blocking=True)[:, None]
        positive = torch.zeros_like(valid)
        # For each anchor, this holds the box that has claimed it as its best anchor, or -1.
        forced = torch.full_like(valid, -1, dtype=torch.long)
        if not max(counts):
            image, anchor = torch.where(positive)
            return image, anchor, anchor
        chunk_size = max(
            1, OVERLAPS_PER_CHUNK.get(anchors.device.type, 0) // (max(counts) * len(anchors))
        )
        for start in range(0, len(boxes), chunk_size):
            chunk = slice(start, start + chunk_size)
            count = max(counts[chunk])
            if not count:
                continue
            # A padding box has no area, and so overlaps nothing.
            overlaps = _iou(padded[chunk, :count, :, None].unbind(2), anchor_edges)
            overlaps.sub_((~valid[chunk, None]) * 2.0)  # Invalid anchors get a negative overlap.
            positive[chunk] = overlaps.amax(dim=1) >= assigner.pos_iou_thr
            # Each box also claims its best anchor. If two claim the same one, the later box wins.
            best_overlap, best_anchor = overlaps.max(dim=2)
            claims = is_real[chunk, :count] & (best_overlap >= assigner.min_pos_iou)
            forced[chunk].scatter_reduce_(
                1, best_anchor, torch.where(claims, box_indices[:count], -1), 'amax'
            )
        image, anchor = torch.where(positive | (forced >= 0))
        nearest = _iou(padded[image].unbind(2), anchor_edges[:, anchor, None]).argmax(dim=1)
        forced_box = forced[image, anchor]
        return image, anchor, torch.where(forced_box >= 0, forced_box, nearest)

    @torch.no_grad()
    def _hard_negatives(self, losses: Tensor, positives: Tensor, valid: Tensor) -> Tensor:
        """Return a (batch, anchors) mask of the valid negative anchors with the highest losses.

        Each image gets ``neg_pos_ratio`` negatives for each positive. ``losses`` is overwritten.
        """
        candidates = valid & ~positives
        wanted = self.head.train_cfg['neg_pos_ratio'] * positives.sum(dim=1, keepdim=True)
        if self.head.train_cfg.get('learn_backgrounds'):
            # mmdet takes no negatives from an image without objects.
            batch_mean = wanted.float().mean().long().clamp(min=MIN_BACKGROUND_NEGATIVES)
            wanted = torch.where(wanted > 0, wanted, batch_mean)
        max_wanted = min(int(wanted.max()), losses.shape[1])
        hardest = losses.masked_fill_(~candidates, -1).topk(max_wanted, dim=1).indices
        taken = torch.arange(max_wanted, device=losses.device) < wanted
        return torch.zeros_like(valid).scatter_(1, hardest, taken) & candidates


def _anchor_rows(level: Tensor, width: int) -> Tensor:
    """Reshape a level's NCHW map to (batch, anchors, width). A channels-last map is not copied."""
    return level.permute(0, 2, 3, 1).reshape(len(level), -1, width)


def _iou(boxes: Sequence[Tensor], anchors: Tensor) -> Tensor:
    """Return the IoU of boxes and anchors, with the same rounding as mmdet.

    Each argument holds four tensors that broadcast: the left, top, right and bottom edges.
    """
    left, top, right, bottom = boxes
    a_left, a_top, a_right, a_bottom = anchors
    width = torch.minimum(right, a_right).sub_(torch.maximum(left, a_left)).clamp_(min=0)
    height = torch.minimum(bottom, a_bottom).sub_(torch.maximum(top, a_top)).clamp_(min=0)
    overlap = width.mul_(height)
    areas = (right - left) * (bottom - top) + (a_right - a_left) * (a_bottom - a_top)
    return overlap.div_(areas.sub_(overlap).clamp_(min=1e-6))
