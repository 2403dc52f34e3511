"""Repairs of OpenMMLab faults, one a file. Each acts only where its fault is present."""

from importlib.util import find_spec

LIBRARIES = ('mmpretrain', 'mmdet', 'mmseg')


def installed(library: str) -> bool:
    return find_spec(library) is not None


def repair() -> None:
    """Apply the repairs that must precede any use of the libraries."""
    from . import opencv

    opencv.check()  # first, because importing mmengine imports OpenCV

    from . import coco_metric, mmcv_ops, multimodal, safe_load, ssd_head

    mmcv_ops.repair()
    safe_load.repair()
    if installed('mmpretrain'):
        multimodal.repair()
    if installed('mmdet'):
        ssd_head.repair()
        coco_metric.repair()
