import numpy as np
from helpers import snapshot
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

from lct_mm.datasets.synthetic.layouts import write_coco
from lct_mm.datasets.synthetic.shapes import IMAGE_SIZE, draw_scene


@given(st.integers(0, 10**6))
def test_the_labels_are_what_was_painted(seed):
    picture, shapes = draw_scene(np.random.default_rng(seed))
    pixels = np.asarray(picture)
    assert shapes
    for shape in shapes:
        x, y, width, height = shape['bbox']
        (rle,) = coco_mask.frPyObjects(shape['segmentation'], IMAGE_SIZE, IMAGE_SIZE)
        painted = (pixels == pixels[y + height // 2, x + width // 2]).all(-1)
        labelled = coco_mask.decode(rle).astype(bool)
        assert (painted & labelled).sum() / (painted | labelled).sum() > 0.9
        assert np.allclose(coco_mask.toBbox(rle), shape['bbox'], atol=2)
        assert abs(labelled.sum() / shape['area'] - 1) < 0.03


def test_the_set_is_repeatable_and_no_image_is_in_both_splits(tmp_path):
    write_coco(tmp_path, train=4, val=4)
    first = snapshot(tmp_path)
    write_coco(tmp_path, train=4, val=4)
    assert snapshot(tmp_path) == first
    assert len(set(first.values())) == 10
