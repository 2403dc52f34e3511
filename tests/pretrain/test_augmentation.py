import torch

from lct_mm.pretrain.augmentation import Augmentation


def test_training_changes_most_images_within_the_range_and_scoring_none():
    torch.manual_seed(0)
    crops = torch.randint(0, 256, (400, 3, 4, 4), dtype=torch.uint8)
    (scored,), (trained,) = (Augmentation()(crops, training) for training in (False, True))
    assert torch.equal(scored, crops.float())
    assert 0 <= trained.min() <= trained.max() <= 255
    untouched = (trained - scored).abs().amax((1, 2, 3)) < 1e-3
    assert 0.15 < untouched.float().mean() < 0.35
