import torch
import torch.nn.functional as F

from lct_mm.pretrain.regression import fit_conv, fit_encoder, match_statistics, select_channels


def test_a_fit_recovers_a_strided_convolution():
    x, weight, bias = torch.randn(40, 3, 12, 12) + 2, torch.randn(5, 3, 3, 3), torch.randn(5)
    y = F.conv2d(x, weight, bias, stride=2, padding=1)
    fit = F.conv2d(x, *fit_conv(x, y, kernel=3, stride=2), stride=2, padding=1)
    assert (fit - y).std() < 0.01 * y.std()


def test_selection_passes_over_noise_and_copies():
    x = torch.randn(40, 6, 8, 8)
    x[:, 1] = x[:, 4]
    y = 5 * x[:, 4:5] + x[:, 2:3]
    assert select_channels(x, y, 2) in ([1, 2], [4, 2])


def test_an_encoder_keeps_the_main_components_at_even_scales():
    x = torch.randn(40, 24, 8, 8) * torch.tensor([30.0] + [3.0] * 15 + [0.01] * 8)[:, None, None]
    code = fit_encoder(x, max_channels=16)(x)
    assert code.shape[1] == 16
    assert (F.conv2d(code, *fit_conv(code, x)) - x).std() < 0.02 * x.std()
    deviations = code.std((0, 2, 3))
    assert deviations.max() < 8 * deviations.min()


def test_matching_restores_the_mean_and_deviation():
    target = 3 * torch.randn(10, 2, 4, 4) + 1
    torch.testing.assert_close(
        match_statistics(0.2 * target - 5, target), target, atol=1e-4, rtol=0
    )
