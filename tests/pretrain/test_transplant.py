import pytest
import torch

from lct_mm.pretrain.distiller import normalize
from lct_mm.pretrain.options import PretrainOptions
from lct_mm.pretrain.photos import PhotoCrops, find_photos
from lct_mm.pretrain.student import build_student, read_student_config
from lct_mm.pretrain.teachers import load_donor
from lct_mm.pretrain.transplant import transplant

pytest.importorskip('timm')


@torch.no_grad()
def test_a_transplant_follows_its_donor_on_unseen_photos(sample_data, hub):
    donor, student = (
        load_donor(PretrainOptions.donor),
        build_student(read_student_config('small'), PretrainOptions([])),
    )
    seen, unseen = (
        normalize(student, torch.stack([PhotoCrops(pool, 64, 0)[i] for i in range(count)]))
        for pool, count in zip(find_photos([sample_data / 'imagenette']), (500, 100), strict=True)
    )

    def correlation():
        logits = (model(unseen) for model in (student, donor))
        return torch.corrcoef(torch.stack([(x - x.mean(0)).flatten() for x in logits]))[0, 1]

    assert correlation() < 0.1
    transplant(student, donor, seen, print)
    assert correlation() > 0.4
