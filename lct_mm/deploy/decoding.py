"""Traces a one-stage detector's box decoding from its head's own code, for export."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from mmengine import ConfigDict
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

from ..common.errors import InputError, library_errors
from ..upstream.dense_head import fixed_shapes

REMEDY = 'Export a one-stage detector, such as SSD, RetinaNet, FCOS or YOLOX.'
#: Operators that are replaced while tracing. The exporter fails on a transposed vector, and int8
#: quantisation would mistake a matrix-vector product for a layer.
DECOMPOSITIONS: dict[Any, Any] = {
    torch.ops.aten.t.default: lambda x: x.transpose(0, 1) if x.dim() == 2 else x.view(-1),
    torch.ops.aten.mv.default: lambda matrix, vector: (matrix * vector).sum(dim=1),
}


def check_detector(model: Any) -> None:
    """Raise an ``InputError`` unless a detector is only a dense head with plain NMS.

    This looks at the model's modules and settings, and does not run it.
    """
    from mmdet.models.dense_heads.base_dense_head import BaseDenseHead

    head: Any = getattr(model, 'bbox_head', None)
    compiled = [
        module for module in model.modules() if type(module).__module__.startswith('mmcv.ops')
    ]
    if hasattr(model, 'roi_head'):
        reason = 'it has a second stage'
    elif any('mask' in name or 'panoptic' in name for name, _ in model.named_children()):
        reason = 'it predicts masks'
    elif not isinstance(head, BaseDenseHead):
        reason = 'it has no dense head'
    elif compiled:
        reason = f"it uses mmcv's {type(compiled[0]).__name__}"
    elif (kind := (head.test_cfg.get('nms') or {}).get('type', 'nms')) != 'nms':
        reason = f'it uses {kind}'
    else:
        return
    raise _cannot_export_error(model, reason)


def nms_settings(head: Any) -> dict[str, Any]:
    """Return the settings of a head's NMS. Without NMS, the IoU threshold of 1 drops no box."""
    nms = head.test_cfg.get('nms') or {}
    return dict(
        iou_threshold=nms.get('iou_threshold', 1.0),
        class_agnostic=bool(nms.get('class_agnostic')),
        max_detections=head.test_cfg.get('max_per_img'),
    )


def flatten(outputs: Any) -> list[Tensor]:
    """Return the tensors in any nesting of lists and tuples, as one flat list."""
    if isinstance(outputs, Tensor):
        return [outputs]
    return [tensor for part in outputs for tensor in flatten(part)]


def nest(like: Any, maps: Iterator[Tensor]) -> Any:
    """Undo :func:`flatten`: return the maps in tuples that are nested as ``like`` is."""
    if isinstance(like, list | tuple):
        return tuple(nest(part, maps) for part in like)
    return next(maps)


def trace_decoder(model: Any, outputs: Any, size: tuple[int, int]) -> nn.Module:
    """Trace a head's decoding, without NMS, into a module with fixed shapes.

    Args:
        model: A one-stage detector.
        outputs: The head's outputs for one image, which give the maps' shapes and nesting.
        size: That image's height and width.

    Returns:
        A module from one image's flattened maps to a fixed number of boxes, scores and labels. A
        box that the head would drop is kept with a score of 0.
    """
    head = copy.deepcopy(model.bbox_head)
    generator = torch.Generator().manual_seed(0)
    head.test_cfg = ConfigDict(head.test_cfg)
    min_side = head.test_cfg.pop('min_bbox_size', -1)
    shapes = dict.fromkeys(('img_shape', 'pad_shape', 'batch_input_shape'), size)
    meta = dict(shapes, border=(0, size[0], 0, size[1]))

    def candidates(*maps: Tensor) -> Any:
        """Return the boxes that the head's own code decodes from one image's maps, before NMS."""
        nested = nest(outputs, iter([head_map[None].clone() for head_map in maps]))
        return type(head).predict_by_feat(
            head, *nested, batch_img_metas=[meta], rescale=False, with_nms=False
        )[0]

    def decode(*maps: Tensor) -> tuple[Tensor, ...]:
        """Return a fixed number of boxes, scores and labels. Boxes that are too small score 0."""
        with fixed_shapes(head):
            instances = candidates(*maps)
        if extra_fields := set(instances.keys()) - {'bboxes', 'scores', 'labels'}:
            raise _cannot_export_error(model, f'it predicts {", ".join(sorted(extra_fields))} too')
        boxes = getattr(instances.bboxes, 'tensor', instances.bboxes)
        scores = instances.scores
        if min_side >= 0:
            scores = scores * ((boxes[:, 2:] - boxes[:, :2]).amin(dim=1) > min_side)
        return boxes, scores, instances.labels

    def random_maps() -> list[Tensor]:
        shapes = [head_map.shape[1:] for head_map in flatten(outputs)]
        return [torch.rand(shape, generator=generator) * 4 for shape in shapes]

    # The trace is checked on other maps, in case it has recorded a branch that depends on data.
    traced_on = random_maps()
    checked_on = random_maps()
    cause = f'{_detector_name(model)} cannot be exported: its decoding has no fixed form'
    with library_errors(cause, REMEDY), torch.no_grad():
        decoder = make_fx(decode, DECOMPOSITIONS)(*traced_on)
        if min_side >= 0:
            head.test_cfg.min_bbox_size = min_side
        if not _same_top_scores(decoder(*checked_on)[1], candidates(*checked_on).scores):
            raise _cannot_export_error(model, 'its decoding changes when it is traced')
    return decoder


def _same_top_scores(traced: Tensor, expected: Tensor) -> bool:
    """Return True if the traced scores match the 100 highest expected ones, within rounding."""
    count = min(len(expected), 100)
    if len(traced) < count:
        return False
    return torch.allclose(traced.topk(count).values, expected.topk(count).values, rtol=1e-3)


def _detector_name(model: Any) -> str:
    """Return a name for messages, such as ``'RetinaNet with RetinaHead'``."""
    head = getattr(model, 'bbox_head', None)
    return type(model).__name__ + (f' with {type(head).__name__}' if head else '')


def _cannot_export_error(model: Any, reason: str) -> InputError:
    return InputError(f'{_detector_name(model)} cannot be exported: {reason}. {REMEDY}')
