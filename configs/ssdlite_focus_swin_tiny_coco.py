_base_ = 'ssdlite_lct_tiny_coco.py'

channels = (96, 192, 384, 768, 512, 512)  # four stages, then two extra levels
model = dict(
    backbone=dict(
        _delete_=True,
        type='FocusSwin',
        arch='tiny',
        out_indices=(0, 1, 2, 3),
        drop_path_rate=0.2,
        init_cfg=dict(type='Pretrained', checkpoint='auto'),
    ),
    neck=dict(in_channels=channels[:4], out_channels=channels),
    bbox_head=dict(in_channels=channels),
)
