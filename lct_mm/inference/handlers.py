"""The steps of prediction that differ between tasks, in one class for each task."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from ..tasks import CLASSIFICATION, DETECTION, SEGMENTATION
from ..tasks.base import Size, Task
from . import tiles
from .results import DetectionResult

#: mmseg upsamples every class's logits to the photo's size. Beyond this many values, the logits
#: are kept smaller to save memory, and the predicted mask is upsampled instead.
MAX_LOGITS = 2**25


class PredictionHandler:
    """The task-specific steps between an image and the arrays of its ``Result``.

    By default, each step leaves the model's prediction as it is.
    """

    #: Whether a large image can be predicted in tiles.
    supports_tiles = False
    #: Whether the prediction is a set of boxes, which can be written as a dataset's labels.
    predicts_boxes = False
    #: Whether the prediction is one label for each pixel, which is saved as a PNG.
    predicts_mask = False

    def windows(self, height: int, width: int, tile_side: int) -> list[tiles.Window]:
        """Return the parts of an image of this size that the model runs on."""
        return tiles.tile_windows(height, width, tile_side)

    def limit_output_size(
        self, sample: Any, image_size: Size, input_pixels: int, class_count: int
    ) -> None:
        """Edit a data sample in place, so that predicting a large image takes bounded memory.

        By default this does nothing, since only a segmenter's output grows with the image.

        Args:
            sample: The data sample that the test pipeline made for the image.
            image_size: The height and width of the original image.
            input_pixels: The height times the width of the model's input.
            class_count: The number of classes that the model predicts.
        """

    def resize_to_image(self, arrays: dict[str, Any], image_size: Size) -> dict[str, Any]:
        """Return a prediction at the original image's size, undoing :meth:`limit_output_size`."""
        return arrays

    def apply_threshold(self, arrays: dict[str, Any], score_thr: float) -> dict[str, Any]:
        """Return a prediction without the objects that score ``score_thr`` or less."""
        return arrays

    def merge_windows(
        self, windows: Sequence[tiles.Window], parts: Sequence[dict[str, Any]], score_thr: float
    ) -> dict[str, Any]:
        """Return the whole image's prediction, given the prediction for each of its windows."""
        return parts[0]


class ClassificationHandler(PredictionHandler):
    """A classifier sees the whole image, and its scores need no further step."""


class DetectionHandler(PredictionHandler):
    """Thresholds a detector's boxes, clips them, and removes duplicates between tiles."""

    supports_tiles = True
    predicts_boxes = True

    def windows(self, height: int, width: int, tile_side: int) -> list[tiles.Window]:
        """Return the tiles and, if there are several, the whole image as well."""
        windows = super().windows(height, width, tile_side)
        if len(windows) > 1:
            # A large object may fit into no tile.
            windows.append((0, 0, width, height))
        return windows

    def apply_threshold(self, arrays: dict[str, Any], score_thr: float) -> dict[str, Any]:
        return DetectionResult.filter_by_score(arrays, score_thr)

    def merge_windows(
        self, windows: Sequence[tiles.Window], parts: Sequence[dict[str, Any]], score_thr: float
    ) -> dict[str, Any]:
        parts = [
            self._threshold_and_clip(part, window, score_thr)
            for part, window in zip(parts, windows, strict=True)
        ]
        return tiles.join_boxes(windows, parts) if len(parts) > 1 else parts[0]

    def _threshold_and_clip(
        self, arrays: dict[str, Any], window: tiles.Window, score_thr: float
    ) -> dict[str, Any]:
        """Return the detections that score above ``score_thr``, clipped to their window.

        The model also sees the padding around the window. Boxes that lie wholly there are dropped.
        """
        left, top, right, bottom = window
        width, height = right - left, bottom - top
        boxes = arrays['boxes']
        is_inside = ((boxes[:, :2] <= (width, height)) & (boxes[:, 2:] >= 0)).all(axis=1)
        kept = self.apply_threshold(dict(arrays, scores=arrays['scores'] * is_inside), score_thr)
        kept['boxes'].clip(0, (width, height, width, height), out=kept['boxes'])
        return kept


class SegmentationHandler(PredictionHandler):
    """Bounds the memory of a segmenter's logits, and stitches the masks of tiles together."""

    supports_tiles = True
    predicts_mask = True

    def limit_output_size(
        self, sample: Any, image_size: Size, input_pixels: int, class_count: int
    ) -> None:
        """Shrink the sample's ``ori_shape``, to which mmseg upsamples the logits.

        It shrinks until the logits fit ``MAX_LOGITS``, but not below the model input's area.
        """
        max_pixels = max(MAX_LOGITS / class_count, input_pixels)
        area_ratio = max_pixels / (image_size[0] * image_size[1])
        if area_ratio < 1:
            smaller = tuple(max(1, int(side * area_ratio**0.5)) for side in image_size)
            sample.set_metainfo(dict(ori_shape=smaller))

    def resize_to_image(self, arrays: dict[str, Any], image_size: Size) -> dict[str, Any]:
        return dict(mask=resize_mask(arrays['mask'], image_size))

    def merge_windows(
        self, windows: Sequence[tiles.Window], parts: Sequence[dict[str, Any]], score_thr: float
    ) -> dict[str, Any]:
        return tiles.join_masks(windows, parts) if len(parts) > 1 else parts[0]


PREDICTION_HANDLERS: dict[Task, PredictionHandler] = {
    CLASSIFICATION: ClassificationHandler(),
    DETECTION: DetectionHandler(),
    SEGMENTATION: SegmentationHandler(),
}


def resize_mask(mask: np.ndarray, size: Size) -> np.ndarray:
    """Return a map of labels as int32, resized to (height, width) by nearest neighbour."""
    height, width = size
    return cv2.resize(
        mask.astype(np.int32, copy=False), (width, height), interpolation=cv2.INTER_NEAREST_EXACT
    )
