"""Decodes SSD's detections as mmdet does, but skips the anchors that cannot be in the result."""

import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from ..upstream.dense_head import rescale_and_suppress
from .ssd_loss import is_ssd

#: Taken off the bound on the logits, so that rounding never drops an anchor that mmdet keeps.
LOGIT_BOUND_MARGIN = 1e-2
#: A CPU scores this many anchors at a time, so that their logits stay in a core's cache.
CPU_CHUNK_ANCHORS = 2048


def speed_up_decoding(model: Any) -> None:
    """Give a model's ``SSDHead``, if it has one, the :class:`FastSSDDecoder`."""
    head: Any = getattr(model, 'bbox_head', None)
    if is_ssd(head):
        head.predict_by_feat = FastSSDDecoder(head)


def raise_score_threshold(model: Any, score_thr: float) -> None:
    """Raise an SSD head's score threshold to ``score_thr``, so that it skips weaker boxes early.

    This applies only under plain NMS, where a weaker box cannot affect a better one. A higher
    threshold in the config is kept.
    """
    head: Any = getattr(model, 'bbox_head', None)
    if is_ssd(head) and head.test_cfg.nms.get('type', 'nms') == 'nms':
        configured = head.test_cfg.get('score_thr', 0)
        head.test_cfg = ConfigDict(head.test_cfg, score_thr=max(configured, score_thr))


def _max_boxes_per_level(head: Any) -> int:
    """Return how many boxes of one feature level go on to NMS: ``nms_pre``, or else no limit."""
    limit = head.test_cfg.get('nms_pre', -1)
    return limit if limit > 0 else sys.maxsize


def _flatten_levels(
    head: Any, logits: Sequence[Tensor], offsets: Sequence[Tensor], image: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield one image's (anchors, classes + 1) logits and (anchors, 4) offsets, level by level."""
    for level_logits, level_offsets in zip(logits, offsets, strict=True):
        yield (
            level_logits[image].permute(1, 2, 0).reshape(-1, head.cls_out_channels),
            level_offsets[image].permute(1, 2, 0).reshape(-1, 4),
        )


def _inverse_top_score(logits: Tensor, top: Tensor, anchors: Tensor) -> Tensor:
    """Return 1 / (best class's softmax score) for the rows of ``logits`` indexed by ``anchors``.

    ``top`` holds the largest class logit of every row.
    """
    return logits.index_select(0, anchors).float().sub_(top[anchors, None]).exp_().sum(dim=1)


class FastSSDDecoder:
    """Replaces an ``SSDHead``'s ``predict_by_feat``, and gives the same detections faster."""

    def __init__(self, head: Any) -> None:
        self.head = head
        #: The map sizes and the device for which ``anchors`` were generated.
        self.cache_key: object = None
        self.anchors: list[Tensor] = []

    def __call__(
        self, logits: list[Tensor], offsets: list[Tensor], batch_img_metas: list, rescale: bool
    ) -> list[InstanceData]:
        """Return each image's detections, from the head's outputs for each feature level."""
        sizes = [level.shape[-2:] for level in logits]
        device = logits[0].device
        if self.cache_key != (sizes, device):
            self.cache_key = (sizes, device)
            self.anchors = self.head.prior_generator.grid_priors(sizes, device=device)
        return [
            self._suppress(self._candidates(logits, offsets, image, meta), meta, rescale)
            for image, meta in enumerate(batch_img_metas)
        ]

    def _candidates(
        self, logits: list[Tensor], offsets: list[Tensor], image: int, meta: dict
    ) -> InstanceData:
        """Return one image's boxes for NMS, sorted by falling score.

        They are each level's best ``nms_pre`` boxes above the score threshold.
        """
        classes = self.head.num_classes
        threshold = self.head.test_cfg.get('score_thr', 0)
        limit = _max_boxes_per_level(self.head)
        # No class scores more than it would against the background alone. So a class can pass the
        # threshold only if its logit exceeds the background's by this bound.
        bound = math.log(max(threshold, 1e-30) / max(1 - threshold, 1e-30)) - LOGIT_BOUND_MARGIN
        chunk_size = CPU_CHUNK_ANCHORS if logits[0].is_cpu else sys.maxsize
        found = []
        levels = _flatten_levels(self.head, logits, offsets, image)
        for (level_logits, shifts), anchors in zip(levels, self.anchors, strict=True):
            top = level_logits[:, :-1].amax(dim=1).float()
            (likely,) = torch.where(top - level_logits[:, -1] > bound)
            if limit < len(likely):
                # The best `limit` scores all belong to the `limit` anchors with the best top score.
                inverses = [
                    _inverse_top_score(level_logits, top, chunk)
                    for chunk in likely.split(chunk_size)
                ]
                best = torch.cat(inverses).topk(limit, largest=False, sorted=False).indices
                likely = likely[best]
            scores = level_logits.index_select(0, likely).float().softmax(dim=1)[:, :-1].flatten()
            count = min(limit, int(torch.count_nonzero(scores > threshold)))
            scores, best = scores.topk(count, sorted=False)
            chosen, labels = likely[best // classes], best % classes
            found.append((scores, labels, anchors[chosen], shifts[chosen].float()))
        scores, labels, anchors, shifts = map(torch.cat, zip(*found, strict=True))
        boxes = self.head.bbox_coder.decode(anchors, shifts, max_shape=meta['img_shape'])
        order = scores.argsort(descending=True)
        return InstanceData(bboxes=boxes[order], scores=scores[order], labels=labels[order])

    def _suppress(self, candidates: InstanceData, meta: dict, rescale: bool) -> InstanceData:
        """Run NMS on candidates sorted by score, and return at most ``max_per_img`` detections.

        Plain NMS removes a box only because of a better one. So it runs on the best candidates
        first, and on twice as many each time, until it has kept enough.
        """
        cfg = self.head.test_cfg
        count = 2 * cfg.max_per_img if cfg.nms.get('type', 'nms') == 'nms' else len(candidates)
        while True:
            kept = rescale_and_suppress(self.head, candidates[:count], meta, rescale)
            if len(kept) == cfg.max_per_img or count >= len(candidates):
                return kept
            count *= 2
