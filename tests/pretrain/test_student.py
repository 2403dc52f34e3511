import pytest

from lct_mm.inference.loading import open_model
from lct_mm.pretrain.options import PretrainOptions
from lct_mm.pretrain.student import build_student, read_student_config, save_student


def windows(model):
    return [stage.blocks[0].attn.grouping.size for stage in model.backbone.stages]


@pytest.mark.parametrize(
    ('size', 'fitted'), [(160, [5, 4, 2, 1]), (224, [7, 4, 2, 1]), (164, [7, 3, 2, 1])]
)
def test_the_saved_model_keeps_none_of_the_settings_of_pretraining(size, fitted, tmp_path):
    cfg = read_student_config('tiny')
    student = build_student(cfg, PretrainOptions([], image_size=size, frozen_stages=2))
    assert windows(student) == fitted
    save_student(student, cfg, tmp_path / 'a.safetensors')
    model = open_model(tmp_path / 'a.safetensors').build()
    assert windows(model) == [7, 4, 2, 1]
    assert (model.backbone.frozen_stages, model.backbone.out_indices) == (-1, (3,))
