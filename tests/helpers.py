"""Small models, data and commands that the tests share."""

import json
import math
import multiprocessing
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from lct_mm import FocusLcT, FocusSwin, LcT
from lct_mm.configuration.building import build_inference_model
from lct_mm.configuration.overrides import load_config

REPO = Path(__file__).parents[1]

MICRO = dict(
    stem_channels=(4, 4, 8, 8),
    channels=(8, 12, 16, 20),
    depths=(1, 1, 2, 1),
    num_heads=(2, 2, 2, 2),
    downsample_ratio=2,
)

BACKBONE = f'backbone=dict(arch=dict({MICRO}, _delete_=True))'
SEGMENTER = f"""
model = dict(
    {BACKBONE},
    data_preprocessor=dict(size=(64, 64)),
    decode_head=dict(in_channels=20, channels=8, num_classes=4),
    auxiliary_head=dict(in_channels=16, channels=4, num_classes=4),
)
train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
train_pipeline[2].scale = train_pipeline[3].crop_size = test_pipeline[1].scale = (64, 64)
shapes = dict(metainfo=dict(classes=('background', 'circle', 'square', 'triangle')))
train_dataloader = dict(batch_size=2, num_workers=0, dataset=dict(shapes, pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(num_workers=0, dataset=dict(shapes, pipeline=test_pipeline))
"""

#: Users' configs, on a micro LcT and a handful of generated images.
MICRO_CONFIGS = dict(
    cls=f"""
_base_ = __import__('lct_mm').config('lct_tiny_shapes')
model = dict({BACKBONE}, neck=dict(in_channels=20, out_channels=24), head=dict(in_channels=24))
train_dataloader = dict(batch_size=2)
optim_wrapper = dict(accumulative_counts=2)
auto_scale_lr = dict(base_batch_size=4)
train_cfg = dict(max_epochs=2)
""",
    det=f"""
_base_ = __import__('lct_mm').config('ssdlite_lct_tiny_shapes')
model = dict(
    {BACKBONE},
    neck=dict(in_channels=(8, 12, 16, 20), out_channels=(8, 12, 16, 20, 16, 16)),
    bbox_head=dict(in_channels=(8, 12, 16, 20, 16, 16)),
    test_cfg=dict(nms_pre=20, max_per_img=5),
)
train_dataloader = dict(batch_size=2)
train_cfg = dict(max_epochs=2)
default_hooks = dict(checkpoint=dict(max_keep_ckpts=2))
""",
    seg=f"""
_base_ = __import__('lct_mm').config('deeplabv3_lct_tiny_coco')
{SEGMENTER}
train_cfg = dict(max_epochs=2)
""",
    voc=f"""
_base_ = __import__('lct_mm').config('deeplabv3_lct_tiny_vocaug')
{SEGMENTER}
train_cfg = dict(max_iters=20, val_interval=10)
default_hooks = dict(checkpoint=dict(interval=10))
""",
)

#: A line that turns one of those configs to focus groups.
AS_FOCUS = (
    "model['backbone'] = dict(_delete_=True, type='FocusLcT', out_indices=(0, 1, 2, 3), "
    f'arch={MICRO})'
)


def micro(**arguments):
    return LcT(**{'arch': MICRO, 'out_indices': (0, 1, 2, 3), **arguments})


def micro_focus(**arguments):
    return FocusLcT(**{'arch': MICRO, 'out_indices': (0, 1, 2, 3), **arguments})


def micro_swin(**arguments):
    size = {name: MICRO[name] for name in ('channels', 'depths', 'num_heads')}
    with mock.patch('lct_mm.models.focus_swin.TINY', size):
        return FocusSwin(**{'out_indices': (0, 1, 2, 3), **arguments})


def step(model, x):
    sum((out * torch.randn_like(out)).sum() for out in model(x)).backward()


def check_sizes(model, height, width):
    with torch.no_grad():
        outs = model.eval()(torch.randn(1, 3, height, width))
    assert isinstance(outs, tuple)
    for out, channels, stride in zip(outs, model.out_channels, model.out_strides, strict=True):
        assert out.shape == (1, channels, math.ceil(height / stride), math.ceil(width / stride))
        assert out.is_contiguous()
        assert out.isfinite().all()


def randomize_weights(model):
    """Give every tensor a random value that keeps the signal's size, as training would."""
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if tensor.dim() > 1:
            tensor.normal_(std=tensor[0].numel() ** -0.5)
        elif name.endswith(('running_var', 'weight')):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point():
            tensor.normal_(std=0.3)
    return model


def micro_model(task, folder, extra=''):
    """A micro config, and its model with randomize_weights weights."""
    (path := folder / f'{task}.py').write_text(MICRO_CONFIGS[task] + extra)
    cfg = load_config(path)
    return cfg, randomize_weights(build_inference_model(cfg))


def write_timm_folder(folder, architecture, classes=10):
    """Save a timm model with random weights, as the model hub would hold it."""
    import timm
    from safetensors.torch import save_model

    folder.mkdir()
    model = timm.create_model(architecture, num_classes=classes)
    settings = dict(model.pretrained_cfg, num_classes=classes)
    config = dict(architecture=architecture, num_classes=classes, pretrained_cfg=settings)
    (folder / 'config.json').write_text(json.dumps(config))
    save_model(model, folder / 'model.safetensors')
    return folder


def python(code, **options):
    """Run code in a new interpreter, where nothing has been imported or repaired."""
    return subprocess.run([sys.executable, '-c', code], capture_output=True, text=True, **options)


def start_forked(function, **environment):
    """Run a function in a copy of this process, which need not import the libraries again."""

    def run():
        os.environ.update(environment)
        sys.modules['hotcoco'] = None  # its threads do not survive a fork
        function()

    (process := multiprocessing.get_context('fork').Process(target=run)).start()
    return process


def exit_codes(*processes):
    for process in processes:
        process.join(300)
        process.kill()
    return [process.exitcode for process in processes]


def printed_scores(out):
    """A command's lines of scores, without their intervals."""
    return re.findall(r'^  \S+ +(?:n/a|[\d.]+)(?=$| +\(95%)', out, re.MULTILINE)


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob('*') if path.is_file()}


class Kernels(TorchDispatchMode):
    """Records which kernels run, and the largest tensor that any returns."""

    def __init__(self):
        super().__init__()
        self.names, self.largest_bytes = set(), 0

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        result = kernel(*args, **(kwargs or {}))
        self.names.add(str(kernel))
        for each in result if isinstance(result, tuple) else [result]:
            if isinstance(each, torch.Tensor):
                self.largest_bytes = max(self.largest_bytes, each.untyped_storage().nbytes())
        return result

    @property
    def fused(self):
        names = ' '.join(self.names)
        return 'scaled_dot_product' in names and 'softmax' not in names


@dataclass
class Result:
    code: int
    out: str
    err: str

    def ok(self):
        assert self.code == 0, self.err
        return self

    def refused(self, *words):
        """Check for one short line that holds all the words."""
        assert self.code != 0
        (line,) = [line for line in self.err.splitlines() if line.startswith('error: ')]
        assert 'Traceback' not in self.err
        assert len(line) < 800
        for word in words:
            assert str(word) in line, line
        return self
