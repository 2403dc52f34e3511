_base_ = [
    '_base_/ssdlite.py',
    '_base_/coco_det.py',
    '_base_/schedule_ssdlite.py',
    '_base_/runtime_det.py',
]

channels = (96, 144, 192, 240, 480, 480)  # four stages, then two extra levels
model = dict(
    backbone=dict(arch='base'),
    neck=dict(in_channels=channels[:4], out_channels=channels),
    bbox_head=dict(in_channels=channels),
)
