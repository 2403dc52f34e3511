_base_ = [
    '_base_/ssdlite.py',
    '_base_/coco_det.py',
    '_base_/schedule_ssdlite.py',
    '_base_/runtime_det.py',
]

channels = (36, 72, 108, 144, 288, 288)  # four stages, then two extra levels
model = dict(
    backbone=dict(arch='tiny'),
    neck=dict(in_channels=channels[:4], out_channels=channels),
    bbox_head=dict(in_channels=channels),
)
