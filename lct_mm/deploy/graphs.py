"""What an exported file computes: from RGB pixels to each task's result."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from mmengine.structures import InstanceData, PixelData
from torch import Tensor, nn

from ..checkpoints.metadata import normalization
from ..configuration.dummy_data import input_channels
from ..errors import InputError
from ..inference.ssd import is_ssd, level_limit, levels
from ..tasks import CLASSIFICATION, DETECTION, SEGMENTATION
from ..tasks.base import Task


class Graph(nn.Module):
    """Takes (batch, channels, height, width) pixels from 0 to 255, as RGB floats.

    Returns the tensors named in ``outputs``, and last the head's raw values. Those let the export
    be checked even where a result is empty or a matter of ties.
    """

    outputs: tuple[str, ...]

    def __init__(self, model: Any, size: tuple[int, int]) -> None:
        super().__init__()
        self.model, self.size = model, size
        expected = normalization(model)
        self.wants_bgr = not expected['rgb']
        self.mean, self.std = (
            torch.tensor(expected[name] or [default]).view(-1, 1, 1)
            for name, default in (('mean', 0.0), ('std', 1.0))
        )

    def normalized(self, image: Tensor) -> Tensor:
        return ((image.flip(1) if self.wants_bgr else image) - self.mean) / self.std

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return self.results(self.normalized(image))

    def results(self, inputs: Tensor) -> tuple[Tensor, ...]:
        raise NotImplementedError

    def record(self, outputs: Sequence[Tensor], image: int, sample: Any) -> None:
        """Put one image's outputs into its data sample, as the model's own prediction would."""
        raise NotImplementedError

    def agreement(self, these: Sequence[Tensor], those: Sequence[Tensor]) -> float:
        """The fraction of two runs' answers that are the same."""
        raise NotImplementedError


class Classifier(Graph):
    outputs = ('scores',)

    def __init__(self, model: Any, size: tuple[int, int]) -> None:
        super().__init__(model, size)
        if 'Multi' in type(getattr(model, 'head', None)).__name__:
            raise InputError('Only a single-label classifier can be exported.')

    def results(self, inputs: Tensor) -> tuple[Tensor, ...]:
        logits = self.model(inputs)
        return logits.softmax(dim=1), logits

    def record(self, outputs: Sequence[Tensor], image: int, sample: Any) -> None:
        sample.set_pred_score(outputs[0][image]).set_pred_label(outputs[0][image].argmax())

    def agreement(self, these: Sequence[Tensor], those: Sequence[Tensor]) -> float:
        return (these[0].argmax(dim=1) == those[0].argmax(dim=1)).float().mean().item()


class Segmenter(Graph):
    outputs = ('labels',)

    def __init__(self, model: Any, size: tuple[int, int]) -> None:
        from mmseg.models.decode_heads.decode_head import BaseDecodeHead

        super().__init__(model, size)
        head = model.decode_head
        own_decoding = getattr(type(head), 'predict', None) is not BaseDecodeHead.predict
        if own_decoding or head.out_channels == 1 or model.test_cfg.get('mode') == 'slide':
            raise InputError(
                'Only a segmenter that takes the best of its classes, on the whole image, can be '
                "exported. Use such a head, with model.test_cfg.mode='whole'."
            )

    def results(self, inputs: Tensor) -> tuple[Tensor, ...]:
        logits, corners = self.model(inputs), self.model.align_corners
        enlarged = F.interpolate(logits, self.size, mode='bilinear', align_corners=corners)
        return enlarged.argmax(dim=1), logits

    def record(self, outputs: Sequence[Tensor], image: int, sample: Any) -> None:
        labels = outputs[0][image, None, None].float()
        labels = F.interpolate(labels, tuple(sample.ori_shape), mode='nearest-exact')
        sample.pred_sem_seg = PixelData(data=labels[0].long())

    def agreement(self, these: Sequence[Tensor], those: Sequence[Tensor]) -> float:
        return (these[0] == those[0]).float().mean().item()


class Detector(Graph):
    outputs = ('boxes', 'scores', 'labels', 'image_index')

    #: The score from which a detection counts as an answer, and the overlap of two that agree.
    CONFIDENT, SAME_BOX = 0.3, 0.8

    def __init__(self, model: Any, size: tuple[int, int]) -> None:
        super().__init__(model, size)
        self.head = getattr(model, 'bbox_head', model)
        if not is_ssd(self.head) or self.head.test_cfg.nms.get('type', 'nms') != 'nms':
            raise InputError('Of the detectors, only SSD with plain NMS can be exported.')
        with torch.no_grad():
            maps = model.extract_feat(torch.zeros(1, input_channels(model), *size))
        sizes = [each.shape[-2:] for each in maps]
        self.anchors = self.head.prior_generator.grid_priors(sizes, device='cpu')

    def results(self, inputs: Tensor) -> tuple[Tensor, ...]:
        logits, offsets = self.model(inputs)
        found = [self._detect(logits, offsets, image) for image in range(len(inputs))]
        raw = torch.cat([each.flatten(1) for each in (*logits, *offsets)], dim=1)
        return *map(torch.cat, zip(*found, strict=True)), raw

    def _detect(
        self, logits: list[Tensor], offsets: list[Tensor], image: int
    ) -> tuple[Tensor, ...]:
        """mmdet's steps, with shapes that are fixed until NMS."""
        cfg, classes, found = self.head.test_cfg, self.head.num_classes, []
        limit, pairs = level_limit(self.head), levels(self.head, logits, offsets, image)
        for (level, shifts), anchors in zip(pairs, self.anchors, strict=True):
            scores = level.softmax(dim=1)[:, :-1]
            likely = scores.amax(dim=1).topk(min(limit, len(anchors))).indices
            scores, best = scores[likely].flatten().topk(min(limit, len(anchors) * classes))
            chosen = likely[best // classes]
            found.append((scores, best % classes, anchors[chosen], shifts[chosen]))
        scores, labels, anchors, shifts = map(torch.cat, zip(*found, strict=True))
        boxes = self._decode(anchors, shifts)
        sides = (boxes[:, 2:] - boxes[:, :2]).amin(dim=1)
        (valid,) = torch.where(
            (scores > cfg.get('score_thr', 0)) & (sides > cfg.get('min_bbox_size', -1))
        )
        # Boxes of different classes are moved apart, so that they cannot suppress each other.
        apart = boxes + labels[:, None] * (max(self.size) + 1.0)
        kept = torchvision.ops.nms(apart[valid], scores[valid], cfg.nms.iou_threshold)
        kept = valid[kept[: cfg.max_per_img]]
        return boxes[kept], scores[kept], labels[kept], torch.full_like(labels, image)[kept]

    def _decode(self, anchors: Tensor, shifts: Tensor) -> Tensor:
        from mmdet.models.task_modules.coders.delta_xywh_bbox_coder import delta2bbox

        coder, (height, width) = self.head.bbox_coder, self.size
        boxes = delta2bbox(anchors, shifts, coder.means, coder.stds)
        return boxes.clamp(min=0).minimum(boxes.new_tensor([width, height, width, height]))

    def record(self, outputs: Sequence[Tensor], image: int, sample: Any) -> None:
        boxes, scores, labels = (each[outputs[3] == image] for each in outputs[:3])
        height, width = sample.ori_shape
        boxes = boxes * boxes.new_tensor([width / self.size[1], height / self.size[0]] * 2)
        sample.pred_instances = InstanceData(bboxes=boxes, scores=scores, labels=labels)

    def agreement(self, these: Sequence[Tensor], those: Sequence[Tensor]) -> float:
        """Each confident detection of either run should be among the other's."""
        same = torchvision.ops.box_iou(these[0], those[0]) > self.SAME_BOX
        same &= (these[2][:, None] == those[2]) & (these[3][:, None] == those[3])
        matched = same.any(1)[these[1] > self.CONFIDENT], same.any(0)[those[1] > self.CONFIDENT]
        return torch.cat(matched).float().mean().item()


GRAPHS: dict[Task, type[Graph]] = {
    CLASSIFICATION: Classifier,
    DETECTION: Detector,
    SEGMENTATION: Segmenter,
}
