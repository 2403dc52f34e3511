"""Fast versions of mmdet's crop and colour augmentation for SSD."""

import cv2
import numpy as np
from mmdet.datasets.transforms import MinIoURandomCrop, PhotoMetricDistortion
from mmdet.structures.bbox import autocast_box_type

from ...upstream.transforms import draw_crop_mode, draw_distortion

#: mmdet draws a new minimum IoU after this many rejected patches.
TRIES = 50


class FastMinIoURandomCrop(MinIoURandomCrop):
    """mmdet's ``MinIoURandomCrop``, testing all candidate patches for one minimum IoU at once."""

    @autocast_box_type()
    def transform(self, results: dict) -> dict:
        """Crop a sample's image, boxes and masks to a random patch, or leave it unchanged."""
        boxes = results['gt_bboxes'].numpy()
        found = None
        while found is None:
            if (min_iou := draw_crop_mode(self)) == 1:
                return results
            found = self._first_patch(boxes, results['img'].shape[:2], min_iou)
        patch, kept = found
        left, top, right, bottom = patch.tolist()
        if len(boxes):
            results['gt_bboxes'] = cropped = results['gt_bboxes'][kept]
            cropped.translate_([-left, -top])
            if self.bbox_clip_border:
                cropped.clip_([bottom - top, right - left])
            for key in ('gt_ignore_flags', 'gt_bboxes_labels'):
                if results.get(key) is not None:
                    results[key] = results[key][kept]
            if results.get('gt_masks') is not None:
                results['gt_masks'] = results['gt_masks'][kept.nonzero()[0]].crop(patch)
        for key in ('img', 'gt_seg_map'):
            if results.get(key) is not None:
                results[key] = results[key][top:bottom, left:right]
        results['img_shape'] = results['img'].shape[:2]
        return results

    def _first_patch(
        self, boxes: np.ndarray, shape: tuple[int, int], min_iou: float
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Draw random patches, and return the first valid one, or None if there is none.

        The patch is (left, top, right, bottom). It comes with a boolean array that marks the boxes
        whose centres lie inside it.
        """
        size = np.array(shape[::-1])
        side_draws, corner_draws = np.random.random((2, TRIES, 2))
        sides = size * (self.min_crop_size + (1 - self.min_crop_size) * side_draws)
        # As in mmdet, a corner is uniform between the free room (size - sides) and 1.
        corners = size - sides + (1 - size + sides) * corner_draws
        patches = np.concatenate([corners, corners + sides], axis=1).astype(int)
        low, high = patches[:, None, :2], patches[:, None, 2:]
        aspect = sides[:, 1] / sides[:, 0]
        valid = (aspect >= 0.5) & (aspect <= 2) & (high != low).all(axis=(1, 2))
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        inside = ((centres > low) & (centres < high)).all(axis=2)  # (tries, boxes)
        if len(boxes):
            overlap_sides = np.maximum(
                np.minimum(high, boxes[:, 2:]) - np.maximum(low, boxes[:, :2]), 0
            )
            overlap = _area(overlap_sides)
            union = _area(high - low) + _area(boxes[:, 2:] - boxes[:, :2]) - overlap
            valid &= (overlap >= min_iou * union).all(axis=1) & inside.any(axis=1)
        return (patches[valid.argmax()], inside[valid.argmax()]) if valid.any() else None


class FastPhotoMetricDistortion(PhotoMetricDistortion):
    """mmdet's ``PhotoMetricDistortion``, in fewer passes over the image. Rounding may differ."""

    def transform(self, results: dict) -> dict:
        """Randomly change the image's brightness, contrast, saturation, hue and channel order."""
        contrast_first, *flags, delta, alpha, saturation, hue, order = draw_distortion(self)
        brightens, contrasts, saturates, turns_hue, swaps = flags
        image = results['img'].astype(np.float32, order='C')
        if brightens:
            image += delta
        if contrasts and contrast_first:
            image *= alpha
        # Converting to HSV and back changes only negative pixels, so it is skipped if possible.
        if saturates or turns_hue or (brightens and delta < 0):
            hues, saturations, values = cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2HSV, dst=image))
            if saturates:
                saturations *= saturation
                if saturation > 1:
                    np.minimum(saturations, 1, out=saturations)
            if turns_hue:
                hues += hue
                if hue < 0:  # The hue wraps around at 0 and 360 degrees.
                    hues += np.float32(360) * (hues < 0)
                else:
                    hues += np.float32(-360) * (hues > 360)
            cv2.merge([hues, saturations, values], dst=image)
            cv2.cvtColor(image, cv2.COLOR_HSV2BGR, dst=image)
        if contrasts and not contrast_first:
            image *= alpha
        if swaps:
            channels = cv2.split(image)
            cv2.merge([channels[index] for index in order], dst=image)
        results['img'] = image
        return results


def _area(sides: np.ndarray) -> np.ndarray:
    """Return the areas of (width, height) pairs along the last axis."""
    return sides[..., 0] * sides[..., 1]
