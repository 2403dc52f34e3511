import pytest
import torch
import torch.nn.functional as F
from mmpretrain.models import MobileNetV2

from lct_mm import FocusSwin, InputError
from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.checkpoints.loading import load_backbone
from lct_mm.checkpoints.public import PUBLIC_WEIGHTS


def original(name):
    timm = pytest.importorskip('timm')
    return timm.create_model(PUBLIC_WEIGHTS[name][0].removeprefix('timm/'), pretrained=True).eval()


@torch.no_grad()
def test_focus_swin_starts_as_swin_without_shifts_and_relative_positions(hub):
    swin, x = original('swin_tiny'), torch.randn(1, 3, 224, 224)
    for stage in swin.layers:
        for block in stage.blocks:
            block.shift_size, block.attn_mask = (0, 0), None
            block.attn.relative_position_bias_table.zero_()
    expected = F.layer_norm(swin.layers(swin.patch_embed(x)), (768,)).permute(0, 3, 1, 2)
    ours = FocusSwin(init_cfg=dict(type='Pretrained', checkpoint='auto'))
    ours.init_weights()
    torch.testing.assert_close(ours.eval()(x)[0], expected, atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_mmpretrains_mobilenet_computes_what_timms_does(hub):
    theirs, ours, x = original('mobilenet_v2'), MobileNetV2(), torch.randn(1, 3, 64, 64)
    load_backbone(ours, read_checkpoint('mobilenet_v2'), 'mobilenet_v2')
    ours.eval()
    torch.testing.assert_close(ours(x)[0], theirs.forward_features(x), atol=1e-4, rtol=1e-4)


def test_a_hub_that_cannot_be_reached_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr('huggingface_hub.constants.HF_HUB_OFFLINE', True)
    monkeypatch.setattr('huggingface_hub.constants.HF_HUB_CACHE', str(tmp_path))
    with pytest.raises(InputError, match='--from-scratch'):
        read_checkpoint('swin_tiny')
