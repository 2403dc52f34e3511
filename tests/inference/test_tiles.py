import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lct_mm import InputError, Predictor
from lct_mm.datasets.image_reader import ImageReader
from lct_mm.tasks import CLASSIFICATION, DETECTION, SEGMENTATION


class Threshold:
    """Segments by brightness, and finds the bright spots that fill a twentieth of its view."""

    classes, palette, batch_size = ('a', 'b'), [(0, 0, 0)] * 2, 3
    reader, channels = ImageReader(), 3

    def __init__(self, task):
        self.task = task

    def prepare(self, pixels):
        return (pixels[..., 0] > 127).astype(np.uint8)

    def run(self, batch):
        return [dict(mask=x) if self.task is SEGMENTATION else self.spots(x) for x in batch]

    def spots(self, bright):
        boxes = cv2.connectedComponentsWithStats(bright)[2][1:, :4].astype(np.float32)
        boxes = boxes[boxes[:, 2:].max(axis=1) > max(bright.shape) / 20]
        boxes[:, 2:] += boxes[:, :2]
        return dict(boxes=boxes, scores=np.ones(len(boxes)), labels=np.zeros(len(boxes), int))


@given(st.integers(1, 200), st.integers(1, 200), st.integers(32, 90))
def test_tiles_put_every_pixel_back_in_its_place(height, width, side):
    image = np.random.default_rng(0).integers(256, size=(height, width), dtype=np.uint8)
    assert (Predictor(Threshold(SEGMENTATION), tile=side)(image).mask == (image > 127)).all()


def test_tiles_find_small_and_large_objects_once_each():
    image = np.zeros((300, 500), np.uint8)
    small = [[x, y, x + 12, y + 12] for x in range(0, 490, 23) for y in (3, 61, 93)]
    for left, top, right, bottom in (boxes := [*small, [40, 130, 400, 290]]):
        image[top:bottom, left:right] = 255
    assert len(Predictor(Threshold(DETECTION))(image).boxes) == 1
    assert sorted(Predictor(Threshold(DETECTION), tile=100)(image).boxes.tolist()) == sorted(boxes)


def test_a_classifier_takes_no_tiles():
    with pytest.raises(InputError, match='whole image'):
        Predictor(Threshold(CLASSIFICATION), tile=100)
