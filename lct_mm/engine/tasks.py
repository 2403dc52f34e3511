"""What differs between classification, detection and segmentation, beyond what a config says."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config

from ..errors import InputError
from . import samples

TOP_K = 5
MIN_CAPTIONED_SIDE = 320  # a smaller picture has no room for its caption


@dataclass(frozen=True)
class Task:
    #: The shipped config that has the paper's settings for this task.
    recipe: str
    #: The metric by which runs are compared.
    score: str
    #: The model's attribute that predicts the classes.
    head: str
    #: The metric that pickles the predictions of ``test --out``. Masks are saved as PNGs instead.
    dump_metric: str | None
    #: Saves an RGB image with a sample's prediction above a score, and its labels if it has any.
    draw: Callable[[Any, np.ndarray, Any, Path, float], None]
    #: Turns a sample's prediction above a score into JSON, given the class names.
    describe: Callable[[Any, Sequence[str], float], dict[str, Any]]
    #: Makes up a model's labels for an image of some (height, width).
    sample: Callable[[Any, samples.Size], Any]
    #: Whether much work lies between the head's output and the prediction, and so is timed.
    decodes: bool = True
    #: The label of each pixel of a sample, if the task predicts those.
    mask: Callable[[Any], np.ndarray] | None = None


def _draw_class(visualizer: Any, image: np.ndarray, sample: Any, path: Path, _: float) -> None:
    factor = max(1, MIN_CAPTIONED_SIDE / max(image.shape[:2]))
    visualizer.visualize_cls(image, sample, rescale_factor=factor, out_file=str(path))


def _draw_boxes(visualizer: Any, image: np.ndarray, sample: Any, path: Path, score: float) -> None:
    labelled = 'gt_instances' in sample and len(sample.gt_instances.keys()) > 0
    visualizer.add_datasample(
        path.name, image, sample, draw_gt=labelled, pred_score_thr=score, out_file=str(path)
    )


def _draw_mask(visualizer: Any, image: np.ndarray, sample: Any, path: Path, _: float) -> None:
    # As a tensor, the mask of a one-pixel image would be taken for an index.
    visualizer.add_datasample(path.name, image, sample.numpy(), out_file=str(path))


def _entry(label: int, classes: Sequence[str], **more: Any) -> dict[str, Any]:
    return {'label': label, 'class': classes[label], **more}


def _top_classes(sample: Any, classes: Sequence[str], _: float) -> dict[str, Any]:
    scores, labels = sample.pred_score.topk(min(TOP_K, len(classes)))
    rows = zip(labels.tolist(), scores.tolist(), strict=True)
    return {'top': [_entry(label, classes, score=round(score, 4)) for label, score in rows]}


def _detections(sample: Any, classes: Sequence[str], score_thr: float) -> dict[str, Any]:
    found = sample.pred_instances[sample.pred_instances.scores > score_thr]
    rows = zip(found.labels.tolist(), found.scores.tolist(), found.bboxes.tolist(), strict=True)
    return {
        'detections': [
            _entry(label, classes, score=round(score, 4), box=[round(edge, 1) for edge in box])
            for label, score, box in rows
        ]
    }


def _mask(sample: Any) -> np.ndarray:
    return sample.pred_sem_seg.data[0].cpu().numpy().astype(np.int64)


def _regions(sample: Any, classes: Sequence[str], _: float) -> dict[str, Any]:
    counts = enumerate(np.bincount(_mask(sample).ravel()).tolist())
    return {'regions': [_entry(label, classes, pixels=count) for label, count in counts if count]}


TASKS = {
    'mmpretrain': Task(
        recipe='lct_tiny_imagenet',
        score='accuracy/top1',
        head='head',
        dump_metric='DumpResults',
        draw=_draw_class,
        describe=_top_classes,
        sample=samples.classified,
        decodes=False,
    ),
    'mmdet': Task(
        recipe='ssdlite_lct_tiny_coco',
        score='coco/bbox_mAP',
        head='bbox_head',
        dump_metric='DumpDetResults',
        draw=_draw_boxes,
        describe=_detections,
        sample=samples.with_objects,
    ),
    'mmseg': Task(
        recipe='deeplabv3_lct_tiny_coco',
        score='mIoU',
        head='decode_head',
        dump_metric=None,
        draw=_draw_mask,
        describe=_regions,
        sample=samples.with_mask,
        mask=_mask,
    ),
}


def task_of(cfg: Config) -> Task:
    scope = cfg.get('default_scope')
    if scope not in TASKS:
        raise InputError(
            f"The config's default_scope is {scope!r}. Set it to one of {list(TASKS)}."
        )
    return TASKS[scope]
