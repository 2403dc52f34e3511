"""Draws the demo's images: coloured shapes on a mottled background."""

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ('circle', 'square', 'triangle')
IMAGE_SIZE = 256
MIN_SIDE = 48
MAX_SIDE = 110
MAX_SHAPES = 4


def draw_scene(rng: np.random.Generator) -> tuple[Image.Image, list[dict]]:
    """Return a random picture and the COCO annotations of its shapes, which never overlap."""
    background = Image.fromarray(rng.integers(0, 90, (6, 6, 3), dtype=np.uint8))
    picture = background.resize((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BICUBIC)
    shapes: list[dict] = []
    for _ in range(MAX_SHAPES):
        side = int(rng.integers(MIN_SIDE, MAX_SIDE))
        x, y = rng.integers(0, IMAGE_SIZE - side, 2).tolist()
        if any(_boxes_overlap((x, y, side, side), shape['bbox']) for shape in shapes):
            continue
        label = int(rng.integers(len(CLASSES)))
        corners = _outline(CLASSES[label]) * side + (x, y)
        polygon = corners.round(2).ravel().tolist()
        ImageDraw.Draw(picture).polygon(polygon, fill=tuple(rng.integers(120, 256, 3).tolist()))
        xs, ys = corners.T
        # This is the shoelace formula for a polygon's area.
        area = float(abs(xs @ np.roll(ys, 1) - ys @ np.roll(xs, 1)) / 2)
        shapes.append(
            dict(
                category_id=label + 1,
                bbox=[x, y, side, side],
                segmentation=[polygon],
                area=round(area, 2),
                iscrowd=0,
            )
        )
    return picture, shapes


def _outline(name: str) -> np.ndarray:
    """Return the corners of a circle, square or triangle that fills the unit square."""
    if name == 'circle':
        angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
        return (np.stack([np.cos(angles), np.sin(angles)], axis=1) + 1) / 2
    if name == 'square':
        return np.array([(0, 0), (1, 0), (1, 1), (0, 1)], dtype=float)
    return np.array([(0.5, 0), (1, 1), (0, 1)])


def _boxes_overlap(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Return True if two (x, y, width, height) boxes overlap or touch."""
    return all(
        first[axis] <= second[axis] + second[axis + 2]
        and second[axis] <= first[axis] + first[axis + 2]
        for axis in (0, 1)
    )
