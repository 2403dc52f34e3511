_base_ = [
    '_base_/classifier.py',
    '_base_/imagenet.py',
    '_base_/schedule_imagenet.py',
    '_base_/runtime_cls.py',
]

model = dict(
    backbone=dict(arch='base'),
    neck=dict(in_channels=240, out_channels=4 * 240),
    head=dict(in_channels=4 * 240),
)
