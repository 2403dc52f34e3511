"""The demo's data: coloured shapes on a mottled ground."""

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ('circle', 'square', 'triangle')
IMAGE_SIZE = 256
MIN_SIDE, MAX_SIDE = 48, 110
MAX_SHAPES = 4


def draw_scene(rng: np.random.Generator) -> tuple[Image.Image, list[dict]]:
    """A picture and the COCO annotations of its shapes, which never overlap."""
    ground = Image.fromarray(rng.integers(0, 90, (6, 6, 3), dtype=np.uint8))
    picture = ground.resize((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BICUBIC)
    shapes: list[dict] = []
    for _ in range(MAX_SHAPES):
        side = int(rng.integers(MIN_SIDE, MAX_SIDE))
        x, y = rng.integers(0, IMAGE_SIZE - side, 2).tolist()
        if any(_overlap((x, y, side, side), shape['bbox']) for shape in shapes):
            continue
        label = int(rng.integers(len(CLASSES)))
        corners = _outline(CLASSES[label]) * side + (x, y)
        polygon = corners.round(2).ravel().tolist()
        ImageDraw.Draw(picture).polygon(polygon, fill=tuple(rng.integers(120, 256, 3).tolist()))
        xs, ys = corners.T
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
    """A shape's corners in the unit square."""
    if name == 'circle':
        angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
        return (np.stack([np.cos(angles), np.sin(angles)], axis=1) + 1) / 2
    if name == 'square':
        return np.array([(0, 0), (1, 0), (1, 1), (0, 1)], dtype=float)
    return np.array([(0.5, 0), (1, 1), (0, 1)])


def _overlap(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return all(a[i] <= b[i] + b[i + 2] and b[i] <= a[i] + a[i + 2] for i in (0, 1))
