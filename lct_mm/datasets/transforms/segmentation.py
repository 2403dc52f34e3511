"""Fast versions of mmseg's crop and colour augmentation, with the same pixels for one seed."""

import cv2
import numpy as np
from mmcv.transforms.utils import cache_randomness
from mmseg.datasets.transforms import PhotoMetricDistortion, RandomCrop

#: After this many tries, mmseg accepts a crop even if one class fills too much of it.
TRIES = 10
LEVELS = np.arange(256, dtype=np.uint8)


class FastRandomCrop(RandomCrop):
    """mmseg's ``RandomCrop``, counting the classes with a histogram and not by sorting."""

    @cache_randomness
    def crop_bbox(self, results: dict) -> tuple:
        """Return a random (top, bottom, left, right), retrying while one class dominates it."""
        box = self._draw_box(results['img'])
        if self.cat_max_ratio >= 1:
            return box
        for _ in range(TRIES):
            counts = self._count_classes(self.crop(results['gt_seg_map'], box))
            if len(counts) > 1 and counts.max() / counts.sum() < self.cat_max_ratio:
                break
            box = self._draw_box(results['img'])
        return box

    def _draw_box(self, image: np.ndarray) -> tuple[int, int, int, int]:
        """Return a random (top, bottom, left, right) of the crop size."""
        height, width = self.crop_size
        top = np.random.randint(max(image.shape[0] - height, 0) + 1)
        left = np.random.randint(max(image.shape[1] - width, 0) + 1)
        return top, top + height, left, left + width

    def _count_classes(self, mask: np.ndarray) -> np.ndarray:
        """Return the pixel count of each class that occurs in a mask, except the ignored one."""
        if mask.dtype == np.uint8:
            counts = cv2.calcHist([mask], [0], None, [256], [0, 256]).ravel().astype(int)
            labels = np.arange(256)
        else:
            labels, counts = np.unique(mask, return_counts=True)
        return counts[(labels != self.ignore_index) & (counts > 0)]


class FastPhotoMetricDistortion(PhotoMetricDistortion):
    """mmseg's ``PhotoMetricDistortion``, using lookup tables for 8-bit images."""

    def convert(self, img: np.ndarray, alpha: float = 1, beta: float = 0) -> np.ndarray:
        """Return ``img * alpha + beta``, clipped to uint8."""
        if img.dtype != np.uint8:
            return super().convert(img, alpha, beta)
        return cv2.LUT(img, super().convert(LEVELS, alpha, beta)).reshape(img.shape)

    def saturation(self, img: np.ndarray) -> np.ndarray:
        """Scale the saturation by a random factor, with a probability of one half."""
        if img.dtype != np.uint8:
            return super().saturation(img)
        if not np.random.randint(2):
            return img
        factor = np.random.uniform(self.saturation_lower, self.saturation_upper)
        return _map_hsv(img, 1, super().convert(LEVELS, factor))

    def hue(self, img: np.ndarray) -> np.ndarray:
        """Shift the hue by a random amount, with a probability of one half."""
        if img.dtype != np.uint8:
            return super().hue(img)
        if not np.random.randint(2):
            return img
        shift = np.random.randint(-self.hue_delta, self.hue_delta)
        return _map_hsv(img, 0, ((np.arange(256) + shift) % 180).astype(np.uint8))


def _map_hsv(image: np.ndarray, channel: int, table: np.ndarray) -> np.ndarray:
    """Return a BGR image with one of its HSV channels mapped through a lookup table."""
    hsv = cv2.cvtColor(image, cv2.COLOR_BGR2HSV)
    cv2.insertChannel(cv2.LUT(cv2.extractChannel(hsv, channel), table), hsv, channel)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR, dst=hsv)
