"""Any one-stage detector's candidate boxes, traced from its head's own code."""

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
#: The exporter fails on a transposed vector, and int8 would take a product for a layer.
REWRITES: dict[Any, Any] = {
    torch.ops.aten.t.default: lambda x: x.transpose(0, 1) if x.dim() == 2 else x.view(-1),
    torch.ops.aten.mv.default: lambda matrix, vector: (matrix * vector).sum(dim=1),
}


def check_detector(model: Any) -> None:
    """Refuse, without running it, a detector that is more than a dense head and plain NMS."""
    from mmdet.models.dense_heads.base_dense_head import BaseDenseHead

    head: Any = getattr(model, 'bbox_head', None)
    compiled = [each for each in model.modules() if type(each).__module__.startswith('mmcv.ops')]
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
    raise _refusal(model, reason)


def nms_settings(head: Any) -> dict[str, Any]:
    """What is left to do with the candidates. A head without NMS keeps them all."""
    cfg, nms = head.test_cfg, head.test_cfg.get('nms') or {}
    return dict(
        iou_threshold=nms.get('iou_threshold', 1.0),
        class_agnostic=bool(nms.get('class_agnostic')),
        max_detections=cfg.get('max_per_img'),
    )


def flatten(outputs: Any) -> list[Tensor]:
    """A head's maps, however it nests them."""
    if isinstance(outputs, Tensor):
        return [outputs]
    return [each for part in outputs for each in flatten(part)]


def nest(like: Any, maps: Iterator[Tensor]) -> Any:
    """Undo :func:`flatten`: return the maps in tuples that are nested as ``like`` is."""
    if isinstance(like, list | tuple):
        return tuple(nest(part, maps) for part in like)
    return next(maps)


def trace_decoder(model: Any, outputs: Any, size: tuple[int, int]) -> nn.Module:
    """A module from one image's flattened maps to a fixed number of boxes, scores and labels.

    ``outputs`` are the head's for one image of this size. A box that the head drops scores 0.
    """
    head, noise = copy.deepcopy(model.bbox_head), torch.Generator().manual_seed(0)
    head.test_cfg = ConfigDict(head.test_cfg)
    min_side = head.test_cfg.pop('min_bbox_size', -1)
    shapes = dict.fromkeys(('img_shape', 'pad_shape', 'batch_input_shape'), size)
    meta = dict(shapes, border=(0, size[0], 0, size[1]))

    def candidates(*maps: Tensor) -> Any:
        nested = nest(outputs, iter([each[None].clone() for each in maps]))
        how = dict(batch_img_metas=[meta], rescale=False, with_nms=False)
        return type(head).predict_by_feat(head, *nested, **how)[0]

    def decode(*maps: Tensor) -> tuple[Tensor, ...]:
        with fixed_shapes(head):
            found = candidates(*maps)
        if others := set(found.keys()) - {'bboxes', 'scores', 'labels'}:
            raise _refusal(model, f'it predicts {", ".join(sorted(others))} too')
        boxes, scores = getattr(found.bboxes, 'tensor', found.bboxes), found.scores
        if min_side >= 0:
            scores = scores * ((boxes[:, 2:] - boxes[:, :2]).amin(dim=1) > min_side)
        return boxes, scores, found.labels

    traced_on, checked_on = (
        [torch.rand(each.shape[1:], generator=noise) * 4 for each in flatten(outputs)]
        for _ in range(2)
    )
    cause = f'{_name(model)} cannot be exported: its decoding has no fixed form'
    with library_errors(cause, REMEDY), torch.no_grad():
        decoder = make_fx(decode, REWRITES)(*traced_on)
        if min_side >= 0:
            head.test_cfg.min_bbox_size = min_side
        if not _same_scores(decoder(*checked_on)[1], candidates(*checked_on).scores):
            raise _refusal(model, 'its decoding changes when it is traced')
    return decoder


def _same_scores(traced: Tensor, own: Tensor) -> bool:
    count = min(len(own), 100)
    return len(traced) >= count and torch.allclose(traced.topk(count)[0], own.topk(count)[0], 1e-3)


def _name(model: Any) -> str:
    head = getattr(model, 'bbox_head', None)
    return type(model).__name__ + (f' with {type(head).__name__}' if head else '')


def _refusal(model: Any, reason: str) -> InputError:
    return InputError(f'{_name(model)} cannot be exported: {reason}. {REMEDY}')
