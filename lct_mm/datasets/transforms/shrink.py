"""An augmentation for classifiers that keeps the whole image in view."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS


@TRANSFORMS.register_module()
class LcTRandomShrink(BaseTransform):
    """Randomly shrinks an image along each axis, and places it at random on a canvas of its size.

    The rest of the canvas is filled by repeating the image's edges. Unlike a crop, this keeps the
    whole image in view.

    Args:
        min_scale: The smallest fraction of its length that a side keeps.
    """

    def __init__(self, min_scale: float = 0.7) -> None:
        self.min_scale = min_scale

    def transform(self, results: dict) -> dict:
        """Replace ``img`` with a shrunk and shifted version of the same shape."""
        image = results['img']
        canvas = np.array(image.shape[:2])
        size = np.ceil(canvas * np.random.uniform(self.min_scale, 1, 2)).astype(int)
        top, left = np.random.randint(canvas - size + 1).tolist()
        bottom, right = (canvas - size - (top, left)).tolist()
        small = cv2.resize(image, size[::-1].tolist(), interpolation=cv2.INTER_LINEAR)
        results['img'] = cv2.copyMakeBorder(small, top, bottom, left, right, cv2.BORDER_REPLICATE)
        return results
