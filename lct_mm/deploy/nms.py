"""Non-maximum suppression of a detector's candidates: as ONNX nodes, and in PyTorch."""

from collections.abc import Mapping
from typing import Any

import torch
import torchvision
from torch import Tensor

#: The names of a detector's outputs before NMS.
CANDIDATE_OUTPUTS = ('candidate_boxes', 'candidate_scores', 'candidate_labels')

#: NMS in ONNX's text format. Boxes of different classes are moved apart, so that they cannot
#: suppress each other. ONNX's operator then treats them as one class, and sorts each image's boxes
#: by score.
NMS_GRAPH = """
nms (float[n, k, 4] candidate_boxes, float[n, k] candidate_scores, int64[n, k] candidate_labels)
=> (float[found, 4] boxes, float[found] scores, int64[found] labels, int64[found] image_index) {{
    nms_spacing = Constant<value = float {{{spacing:f}}}>()
    nms_limit = Constant<value = int64[1] {{{limit}}}>()
    nms_overlap = Constant<value = float[1] {{{overlap:f}}}>()
    nms_floor = Constant<value = float[1] {{1e-30}}>()
    nms_0 = Constant<value = int64 {{0}}>()
    nms_1 = Constant<value = int64[1] {{1}}>()
    nms_2 = Constant<value = int64[1] {{2}}>()
    nms_0_2 = Constant<value = int64[2] {{0, 2}}>()
    nms_labels = Cast<to = 1>(candidate_labels)
    nms_offsets = Mul(nms_labels, nms_spacing)
    nms_shifts = Unsqueeze(nms_offsets, nms_2)
    nms_boxes = Add(candidate_boxes, nms_shifts)
    nms_scores = Unsqueeze(candidate_scores, nms_1)
    nms_kept = NonMaxSuppression(nms_boxes, nms_scores, nms_limit, nms_overlap, nms_floor)
    nms_places = Gather<axis = 1>(nms_kept, nms_0_2)
    boxes = GatherND(candidate_boxes, nms_places)
    scores = GatherND(candidate_scores, nms_places)
    labels = GatherND(candidate_labels, nms_places)
    image_index = Gather<axis = 1>(nms_kept, nms_0)
}}
"""


def append_nms(model: Any, settings: Mapping[str, Any], size: tuple[int, int]) -> None:
    """Append NMS to an ONNX model in place.

    The model's first outputs, :data:`CANDIDATE_OUTPUTS`, are replaced by ``boxes``, ``scores``,
    ``labels`` and ``image_index``. ``size`` is the input's height and width.
    """
    from onnx.parser import parse_graph

    text = NMS_GRAPH.format(
        spacing=0 if settings['class_agnostic'] else 2 * max(size),
        limit=settings['max_detections'] or 2**31 - 1,
        overlap=settings['iou_threshold'],
    )
    nms = parse_graph(text)
    graph = model.graph
    for node in nms.node:
        node.name = f'nms_to_{node.output[0]}'
    graph.node.extend(nms.node)
    rest = list(graph.output[len(CANDIDATE_OUTPUTS) :])
    graph.ClearField('output')
    graph.output.extend([*nms.output, *rest])


def suppress(boxes: Tensor, scores: Tensor, labels: Tensor, settings: Mapping[str, Any]) -> Tensor:
    """Return the indices of one image's candidates that survive NMS, best first."""
    # Unused candidates score 0.
    (used,) = torch.where(scores > 0)
    groups = torch.zeros_like(labels[used]) if settings['class_agnostic'] else labels[used]
    kept = torchvision.ops.batched_nms(boxes[used], scores[used], groups, settings['iou_threshold'])
    return used[kept[: settings['max_detections']]]
