"""The random draws of mmdet's augmentations, which its transform wrappers can cache."""

from typing import Any


def draw_crop_mode(crop: Any) -> float:
    return crop._random_mode()


def draw_distortion(distortion: Any) -> tuple:
    return distortion._random_flags()
