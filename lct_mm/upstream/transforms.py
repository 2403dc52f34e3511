"""The random draws of mmdet's augmentations, which its transform wrappers can cache."""

from typing import Any


def draw_crop_mode(crop: Any) -> float:
    """Draw a ``MinIoURandomCrop``'s random mode: the minimum IoU, or 1 for no crop."""
    return crop._random_mode()


def draw_distortion(distortion: Any) -> tuple:
    """Draw a ``PhotoMetricDistortion``'s random choices: which steps apply, and how strongly."""
    return distortion._random_flags()
