"""The modules that are exported: each task's whole computation, from RGB pixels to results."""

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
from .nms import CANDIDATE_OUTPUTS


class Graph(nn.Module):
    """Wraps a model with its normalisation and decoding, for export.

    It takes (batch, channels, height, width) RGB floats from 0 to 255. It returns the tensors
    named in ``outputs``, followed by the head's raw output. The raw output lets the export be
    checked even where a result is empty or depends on how ties are broken.

    Args:
        model: A whole mmpretrain, mmdet or mmseg model.
        size: The input's height and width.
    """

    outputs: tuple[str, ...]
    #: The settings of the NMS that the outputs still need.
    nms: dict[str, Any] | None = None

    def __init__(self, model: Any, size: tuple[int, int]) -> None:
        super().__init__()
        self.model, self.size = model, size
        norm = normalization(model)
        self.wants_bgr = not norm['rgb']
        self.mean = torch.tensor(norm['mean'] or [0.0]).view(-1, 1, 1)
        self.std = torch.tensor(norm['std'] or [1.0]).view(-1, 1, 1)

    def normalized(self, image: Tensor) -> Tensor:
        """Return RGB pixels in the model's channel order, normalised as the model expects."""
        return ((image.flip(1) if self.wants_bgr else image) - self.mean) / self.std

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return self.results(self.normalized(image))

    def results(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """Return the named outputs and then the raw output, given normalised inputs."""
        raise NotImplementedError


class Classifier(Graph):
    """Gives each class's probability."""

    outputs = ('scores',)

    def __init__(self, model: Any, size: tuple[int, int]) -> None:
        super().__init__(model, size)
        if 'Multi' in type(getattr(model, 'head', None)).__name__:
            raise InputError('Only a single-label classifier can be exported.')

    def results(self, inputs: Tensor) -> tuple[Tensor, ...]:
        logits = self.model(inputs)
        return logits.softmax(dim=1), logits


class Segmenter(Graph):
    """Gives a label for each pixel of the input."""

    outputs = ('labels',)

    def __init__(self, model: Any, size: tuple[int, int]) -> None:
        from mmseg.models.decode_heads.decode_head import BaseDecodeHead

        super().__init__(model, size)
        head = model.decode_head
        has_custom_decoding = getattr(type(head), 'predict', None) is not BaseDecodeHead.predict
        if has_custom_decoding or model.test_cfg.get('mode') == 'slide':
            raise InputError(
                'Only a segmenter that takes the best of its classes, on the whole image, can be '
                "exported. Use such a head, with model.test_cfg.mode='whole'."
            )

    def results(self, inputs: Tensor) -> tuple[Tensor, ...]:
        logits = self.model(inputs)
        corners = self.model.align_corners
        enlarged = F.interpolate(logits, self.size, mode='bilinear', align_corners=corners)
        if logits.shape[1] == 1:
            return (enlarged[:, 0].sigmoid() > self.model.decode_head.threshold).long(), logits
        return enlarged.argmax(dim=1), logits


class Detector(Graph):
    """Gives a fixed number of candidate boxes for each image, before NMS."""

    outputs = CANDIDATE_OUTPUTS
    #: If False, the head's undecoded maps are returned in place of the candidates.
    decodes = True

    def __init__(self, model: Any, size: tuple[int, int]) -> None:
        super().__init__(model, size)
        check_detector(model)
        with torch.no_grad():
            maps = model(torch.zeros(1, input_channels(model), *size))
        self.map_shapes = [head_map.shape[1:] for head_map in flatten(maps)]
        self.decoder = trace_decoder(model, maps, size)
        self.nms = nms_settings(model.bbox_head)

    def results(self, inputs: Tensor) -> tuple[Tensor, ...]:
        maps = flatten(self.model(inputs))
        raw = torch.cat([head_map.flatten(1) for head_map in maps], dim=1)
        if not self.decodes:
            return *maps, raw
        by_image = [
            self.decoder(*(head_map[image] for head_map in maps)) for image in range(len(inputs))
        ]
        boxes, scores, labels = map(torch.stack, zip(*by_image, strict=True))
        return boxes, scores, labels, raw


GRAPHS: dict[Task, type[Graph]] = {
    CLASSIFICATION: Classifier,
    DETECTION: Detector,
    SEGMENTATION: Segmenter,
}
