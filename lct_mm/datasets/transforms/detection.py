"""SSD's crop and colour augmentation."""

import cv2
import numpy as np
from mmdet.datasets.transforms import MinIoURandomCrop, PhotoMetricDistortion
from mmdet.structures.bbox import autocast_box_type

from ...upstream.transforms import draw_crop_mode, draw_distortion

#: mmdet draws a new minimum overlap after so many patches.
TRIES = 50


class FastMinIoURandomCrop(MinIoURandomCrop):
    """Tries all the patches of one minimum overlap at once."""

    @autocast_box_type()
    def transform(self, results: dict) -> dict:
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
        """The first patch that qualifies, and which boxes have their centre in it."""
        size, (first, second) = np.array(shape[::-1]), np.random.random((2, TRIES, 2))
        sides = size * (self.min_crop_size + (1 - self.min_crop_size) * first)
        corners = size - sides + (1 - size + sides) * second  # as mmdet's, between the room and 1
        patches = np.concatenate([corners, corners + sides], axis=1).astype(int)
        low, high = patches[:, None, :2], patches[:, None, 2:]
        aspect = sides[:, 1] / sides[:, 0]
        good = (aspect >= 0.5) & (aspect <= 2) & (high != low).all(axis=(1, 2))
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        inside = ((centres > low) & (centres < high)).all(axis=2)  # (tries, boxes)
        if len(boxes):
            common = np.maximum(np.minimum(high, boxes[:, 2:]) - np.maximum(low, boxes[:, :2]), 0)
            overlap = _area(common)
            union = _area(high - low) + _area(boxes[:, 2:] - boxes[:, :2]) - overlap
            good &= (overlap >= min_iou * union).all(axis=1) & inside.any(axis=1)
        return (patches[good.argmax()], inside[good.argmax()]) if good.any() else None


class FastPhotoMetricDistortion(PhotoMetricDistortion):
    """The same pixels, in fewer passes over the image."""

    def transform(self, results: dict) -> dict:
        early, *flags, delta, alpha, saturation, hue, order = draw_distortion(self)
        brightens, contrasts, saturates, turns_hue, swaps = flags
        image = results['img'].astype(np.float32, order='C')
        if brightens:
            image += delta
        if contrasts and early:
            image *= alpha
        # The way to HSV and back changes only pixels that are darker than black.
        if saturates or turns_hue or (brightens and delta < 0):
            hues, saturations, values = cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2HSV, dst=image))
            if saturates:
                saturations *= saturation
                if saturation > 1:
                    np.minimum(saturations, 1, out=saturations)
            if turns_hue:
                hues += hue
                hues += np.float32(360) * (hues < 0) if hue < 0 else np.float32(-360) * (hues > 360)
            cv2.merge([hues, saturations, values], dst=image)
            cv2.cvtColor(image, cv2.COLOR_HSV2BGR, dst=image)
        if contrasts and not early:
            image *= alpha
        if swaps:
            channels = cv2.split(image)
            cv2.merge([channels[index] for index in order], dst=image)
        results['img'] = image
        return results


def _area(sides: np.ndarray) -> np.ndarray:
    return sides[..., 0] * sides[..., 1]
