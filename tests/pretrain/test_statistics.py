import torch
from helpers import micro, randomize_weights

from lct_mm.pretrain.statistics import refresh_statistics


def test_the_function_stays_and_training_mode_comes_to_agree():
    model, x = micro(out_indices=3), torch.randn(16, 3, 64, 64)
    randomize_weights(model)
    (before,) = model.eval()(x)
    refresh_statistics(model, x.split(4))
    torch.testing.assert_close(model(x)[0], before, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(model.train()(x)[0], before, atol=1e-2, rtol=1e-2)
