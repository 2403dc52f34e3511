import pytest
import torch

from lct_mm.pretrain.distiller import Student
from lct_mm.pretrain.options import PretrainOptions
from lct_mm.pretrain.student import build_student, read_student_config
from lct_mm.pretrain.teachers import Teachers

pytest.importorskip('timm')
pytestmark = pytest.mark.usefixtures('hub')


@torch.no_grad()
@pytest.mark.parametrize('size', [64, 75])
def test_features_lie_where_their_pixels_do_and_fit_the_students_maps(size):
    options = PretrainOptions([], image_size=size)
    torch.manual_seed(0)
    pixels = torch.full((2, 3, size, size), 128.0)
    pixels[0, :, :, : size // 4] = 255 * torch.rand(3, size, size // 4)  # a strip on the left
    wanted = Teachers(options)(pixels)
    patches = wanted.features[1][0].flatten(1).T.unflatten(0, wanted.features[1].shape[2:])
    down, across = (patches.diff(dim=axis).norm(dim=-1).select(axis, 0).mean() for axis in (0, 1))
    assert across > down

    student = Student(build_student(read_student_config('tiny'), options), 384)
    assert student(pixels, wanted)['loss_features'].shape == (2,)
