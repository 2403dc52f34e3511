"""An augmentation for classifiers that keeps the whole image in view."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS


@TRANSFORMS.register_module()
class LcTRandomShrink(BaseTransform):
    """Shrinks an image along each axis, and puts it at a random place in its own frame.

    The frame is filled by repeating the image's edges. Unlike a crop, this hides nothing.

    Args:
        min_scale: The smallest fraction of its length that a side keeps.
    """

    def __init__(self, min_scale: float = 0.7) -> None:
        self.min_scale = min_scale

    def transform(self, results: dict) -> dict:
        image = results['img']
        frame = np.array(image.shape[:2])
        size = np.ceil(frame * np.random.uniform(self.min_scale, 1, 2)).astype(int)
        top, left = np.random.randint(frame - size + 1).tolist()
        bottom, right = (frame - size - (top, left)).tolist()
        small = cv2.resize(image, size[::-1].tolist(), interpolation=cv2.INTER_LINEAR)
        results['img'] = cv2.copyMakeBorder(small, top, bottom, left, right, cv2.BORDER_REPLICATE)
        return results
