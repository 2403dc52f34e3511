import numpy as np
import pytest

from lct_mm.inference.results import DetectionResult


def tag(name, side=500, label=0):
    """The pixels of the white tag of a box in the upper right corner."""
    result = DetectionResult(
        image=np.zeros((side, side, 3), np.uint8),
        classes=[name] * 2,
        palette=[(255, 255, 255)] * 2,
        boxes=np.array([[side, 0, side, 0]]),
        scores=np.array([0.5]),
        labels=np.array([label]),
    )
    return result.plot().crop(result.plot().getbbox())


@pytest.mark.parametrize(('side', 'height'), [(16, 13), (4000, 80)])
def test_a_label_is_legible_at_any_size_and_stays_in_the_picture(side, height):
    assert tag('cat', side).height >= height
    assert tag('cat', side).width > 2.5 * height


def test_chinese_names_differ_with_or_without_a_font_for_them():
    assert tag('圆形').tobytes() != tag('方形', label=1).tobytes()
