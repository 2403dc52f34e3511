"""What an exported file computes: from RGB pixels to each task's result."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..checkpoints.metadata import normalization
from ..common.errors import InputError
from ..configuration.dummy_data import input_channels
from ..tasks import CLASSIFICATION, DETECTION, SEGMENTATION
from ..tasks.base import Task
from .decoding import check_detector, flatten, nms_settings, trace_decoder
from .nms import CANDIDATES


class Graph(nn.Module):
    """Takes (batch, channels, height, width) pixels from 0 to 255, as RGB floats.

    Returns the tensors named in ``outputs``, and last the head's raw values. Those let the export
    be checked even where a result is empty or a matter of ties.
    """

    outputs: tuple[str, ...]
    #: The settings of the NMS that the outputs still need.
    nms: dict[str, Any] | None = None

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


class Classifier(Graph):
    outputs = ('scores',)

    def __init__(self, model: Any, size: tuple[int, int]) -> None:
        super().__init__(model, size)
        if 'Multi' in type(getattr(model, 'head', None)).__name__:
            raise InputError('Only a single-label classifier can be exported.')

    def results(self, inputs: Tensor) -> tuple[Tensor, ...]:
        logits = self.model(inputs)
        return logits.softmax(dim=1), logits


class Segmenter(Graph):
    outputs = ('labels',)

    def __init__(self, model: Any, size: tuple[int, int]) -> None:
        from mmseg.models.decode_heads.decode_head import BaseDecodeHead

        super().__init__(model, size)
        head = model.decode_head
        own_decoding = getattr(type(head), 'predict', None) is not BaseDecodeHead.predict
        if own_decoding or model.test_cfg.get('mode') == 'slide':
            raise InputError(
                'Only a segmenter that takes the best of its classes, on the whole image, can be '
                "exported. Use such a head, with model.test_cfg.mode='whole'."
            )

    def results(self, inputs: Tensor) -> tuple[Tensor, ...]:
        logits, corners = self.model(inputs), self.model.align_corners
        enlarged = F.interpolate(logits, self.size, mode='bilinear', align_corners=corners)
        if logits.shape[1] == 1:
            return (enlarged[:, 0].sigmoid() > self.model.decode_head.threshold).long(), logits
        return enlarged.argmax(dim=1), logits


class Detector(Graph):
    outputs = CANDIDATES
    #: If not, the head's maps stand in place of the outputs.
    decodes = True

    def __init__(self, model: Any, size: tuple[int, int]) -> None:
        super().__init__(model, size)
        check_detector(model)
        with torch.no_grad():
            maps = model(torch.zeros(1, input_channels(model), *size))
        self.map_shapes = [each.shape[1:] for each in flatten(maps)]
        self.decoder, self.nms = trace_decoder(model, maps, size), nms_settings(model.bbox_head)

    def results(self, inputs: Tensor) -> tuple[Tensor, ...]:
        maps = flatten(self.model(inputs))
        raw = torch.cat([each.flatten(1) for each in maps], dim=1)
        if not self.decodes:
            return *maps, raw
        found = [self.decoder(*(each[image] for each in maps)) for image in range(len(inputs))]
        return *map(torch.stack, zip(*found, strict=True)), raw


GRAPHS: dict[Task, type[Graph]] = {
    CLASSIFICATION: Classifier,
    DETECTION: Detector,
    SEGMENTATION: Segmenter,
}
