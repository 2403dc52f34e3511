_base_ = [
    '_base_/classifier.py',
    '_base_/imagenet.py',
    '_base_/schedule_imagenet.py',
    '_base_/runtime_cls.py',
]

model = dict(
    backbone=dict(arch='small'),
    neck=dict(in_channels=192, out_channels=3 * 192),
    head=dict(in_channels=3 * 192),
)
