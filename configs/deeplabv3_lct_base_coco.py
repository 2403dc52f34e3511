_base_ = [
    '_base_/deeplabv3.py',
    '_base_/coco_seg.py',
    '_base_/schedule_deeplabv3_coco.py',
    '_base_/runtime_seg.py',
]

model = dict(
    backbone=dict(arch='base', init_cfg=dict(type='Pretrained', checkpoint='auto')),
    decode_head=dict(in_channels=240, channels=144),
    auxiliary_head=dict(in_channels=192, channels=72),
)
