"""Draws predictions with the library's own visualiser."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.visualization import Visualizer

from ..datasets.images import read_image

DEFAULT_SCORE_THR = 0.3


def draw(
    visualizer: Visualizer, image: np.ndarray, sample: Any, path: Path, score_thr: float
) -> None:
    """Save a BGR image with its prediction. If the sample has labels, they go on its left."""
    with matplotlib.rc_context({'text.parse_math': False}):  # a `$` in a class name is text
        visualizer.add_datasample(
            path.name,
            image[..., ::-1],
            sample,
            draw_gt='gt_instances' in sample and len(sample.gt_instances.keys()) > 0,
            pred_score_thr=score_thr,
            out_file=str(path),
        )


class DrawHook(Hook):
    """``--show-dir``. mmdet's hook buries the folder in the log's, and ignores the EXIF frame."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: object, outputs: Sequence[Any]
    ) -> None:
        for sample in outputs:
            image = read_image(sample.img_path, tuple(sample.ori_shape))
            # The id keeps namesakes from different folders apart, and the originals safe.
            path = self.folder / f'{sample.img_id}_{Path(sample.img_path).stem}.jpg'
            draw(runner.visualizer, image, sample, path, DEFAULT_SCORE_THR)
