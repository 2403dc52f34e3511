"""SSD's detections as mmdet gives them, without scoring or sorting what cannot be among them."""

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
SLACK = 1e-2
#: So many anchors' logits stay in a core's cache.
CPU_CHUNK = 2048


def speed_up_decoding(model: Any) -> None:
    """Give a model's ``SSDHead``, if it has one, the :class:`FastSSDDecoder`."""
    head: Any = getattr(model, 'bbox_head', None)
    if is_ssd(head):
        head.predict_by_feat = FastSSDDecoder(head)


def raise_threshold(model: Any, score_thr: float) -> None:
    """Skip the boxes that will be dropped. Under plain NMS, they cannot change a better one."""
    head: Any = getattr(model, 'bbox_head', None)
    if is_ssd(head) and head.test_cfg.nms.get('type', 'nms') == 'nms':
        own = head.test_cfg.get('score_thr', 0)
        head.test_cfg = ConfigDict(head.test_cfg, score_thr=max(own, score_thr))


def level_limit(head: Any) -> int:
    """How many boxes of a level go on to NMS."""
    limit = head.test_cfg.get('nms_pre', -1)
    return limit if limit > 0 else sys.maxsize


def levels(
    head: Any, logits: Sequence[Tensor], offsets: Sequence[Tensor], image: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """One image's (anchors, classes + 1) logits and (anchors, 4) offsets, for each level."""
    for scores, shifts in zip(logits, offsets, strict=True):
        yield (
            scores[image].permute(1, 2, 0).reshape(-1, head.cls_out_channels),
            shifts[image].permute(1, 2, 0).reshape(-1, 4),
        )


def _inverse_score(logits: Tensor, top: Tensor, anchors: Tensor) -> Tensor:
    """One over the softmax of these anchors' ``top`` logits."""
    return logits.index_select(0, anchors).float().sub_(top[anchors, None]).exp_().sum(dim=1)


class FastSSDDecoder:
    """Takes the place of an ``SSDHead``'s ``predict_by_feat``."""

    def __init__(self, head: Any) -> None:
        self.head = head
        self.key: object = None
        self.anchors: list[Tensor] = []

    def __call__(
        self, logits: list[Tensor], offsets: list[Tensor], batch_img_metas: list, rescale: bool
    ) -> list[InstanceData]:
        sizes, device = [each.shape[-2:] for each in logits], logits[0].device
        if self.key != (sizes, device):
            self.key = (sizes, device)
            self.anchors = self.head.prior_generator.grid_priors(sizes, device=device)
        return [
            self._suppress(self._candidates(logits, offsets, image, meta), meta, rescale)
            for image, meta in enumerate(batch_img_metas)
        ]

    def _candidates(
        self, logits: list[Tensor], offsets: list[Tensor], image: int, meta: dict
    ) -> InstanceData:
        """Each level's best boxes above the threshold, all sorted by score."""
        cfg, classes = self.head.test_cfg, self.head.num_classes
        threshold, limit = cfg.get('score_thr', 0), level_limit(self.head)
        # No class scores more than it would against the background alone.
        bound = math.log(max(threshold, 1e-30) / max(1 - threshold, 1e-30)) - SLACK
        found, chunk = [], CPU_CHUNK if logits[0].is_cpu else sys.maxsize
        pairs = levels(self.head, logits, offsets, image)
        for (level, shifts), anchors in zip(pairs, self.anchors, strict=True):
            top = level[:, :-1].amax(dim=1).float()
            (likely,) = torch.where(top - level[:, -1] > bound)
            if limit < len(likely):  # the best scores lie with the anchors that have the best
                inverses = [_inverse_score(level, top, part) for part in likely.split(chunk)]
                best = torch.cat(inverses).topk(limit, largest=False, sorted=False).indices
                likely = likely[best]
            scores = level.index_select(0, likely).float().softmax(dim=1)[:, :-1].flatten()
            count = min(limit, int(torch.count_nonzero(scores > threshold)))
            scores, best = scores.topk(count, sorted=False)
            chosen, labels = likely[best // classes], best % classes
            found.append((scores, labels, anchors[chosen], shifts[chosen].float()))
        scores, labels, anchors, shifts = map(torch.cat, zip(*found, strict=True))
        boxes = self.head.bbox_coder.decode(anchors, shifts, max_shape=meta['img_shape'])
        order = scores.argsort(descending=True)
        return InstanceData(bboxes=boxes[order], scores=scores[order], labels=labels[order])

    def _suppress(self, found: InstanceData, meta: dict, rescale: bool) -> InstanceData:
        """A box's fate depends only on better ones, so NMS can stop once it has kept enough."""
        cfg = self.head.test_cfg
        count = 2 * cfg.max_per_img if cfg.nms.get('type', 'nms') == 'nms' else len(found)
        while True:
            kept = rescale_and_suppress(self.head, found[:count], meta, rescale)
            if len(kept) == cfg.max_per_img or count >= len(found):
                return kept
            count *= 2
