"""Configs that import their types, and inherit through `with read_base():`."""

import pytest
from helpers import MICRO
from mmengine import Config

from lct_mm.configuration.building import build_inference_model

BASE = f"""
from mmcv.transforms import LoadImageFromFile
from mmengine.dataset import DefaultSampler
from mmpretrain.datasets import CustomDataset, PackInputs, RandomResizedCrop
from mmpretrain.evaluation import Accuracy
from mmpretrain.models import GlobalAveragePooling, ImageClassifier, LinearClsHead
from torch.optim import AdamW

from lct_mm import LcT

default_scope = None
model = dict(
    type=ImageClassifier,
    backbone=dict(type=LcT, arch={MICRO}),
    neck=dict(type=GlobalAveragePooling),
    head=dict(type=LinearClsHead, num_classes=10, in_channels=20),
)
crop = dict(type=RandomResizedCrop, scale=64)
pipeline = [dict(type=LoadImageFromFile), crop, dict(type=PackInputs)]
train_dataloader = dict(
    batch_size=4,
    sampler=dict(type=DefaultSampler),
    dataset=dict(type=CustomDataset, data_root='data/train', pipeline=pipeline),
)
val_dataloader = test_dataloader = train_dataloader
val_evaluator = test_evaluator = dict(type=Accuracy)
train_cfg, val_cfg, test_cfg = dict(by_epoch=True, max_epochs=1), dict(), dict()
optim_wrapper = dict(optimizer=dict(type=AdamW, lr=1e-3))
"""
CHILD = """
from mmengine.config import read_base

with read_base():
    from .base import *

model.update(head=dict(num_classes=3))
"""


@pytest.fixture(autouse=True)
def _in_a_project(project_of, monkeypatch):
    project = project_of('cls')
    (project.root / 'base.py').write_text(BASE)
    project.config.write_text(CHILD)
    monkeypatch.chdir(project.root)


def test_it_trains_resumes_and_predicts(cli):
    cli('train', 'my.py').ok()
    assert 'Changed' not in cli('train', 'my.py', '--resume').ok().out
    cli('predict', 'work_dirs/my/epoch_1.pth', 'data/val').ok()


def test_adapt_writes_a_config_that_stands_alone(cli):
    cli('adapt', 'my.py', '--backbone', 'lct_tiny', '-o', 'new.py').ok()
    model = build_inference_model(Config.fromfile('new.py'))
    assert (model.head.fc.in_features, model.head.fc.out_features) == (144, 3)


def test_new_and_compare(cli):
    cli('new', 'my.py', '--data', 'data', '-o', 'new.py').ok()
    assert (
        'accuracy/top1' in cli('compare', 'my.py', 'new.py', '--seeds', 0, '--epochs', 1).ok().out
    )
