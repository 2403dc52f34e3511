# CamVid with SegFormer's head, which reads all four stages. It therefore also suits backbones that
# have only output stride 32.
_base_ = 'deeplabv3_lct_tiny_camvid.py'

model = dict(
    backbone=dict(output_stride=32, window_sizes=(8, 4, 2, 1), out_indices=(0, 1, 2, 3)),
    decode_head=dict(
        _delete_=True,
        type='SegformerHead',
        in_channels=[36, 72, 108, 144],
        in_index=[0, 1, 2, 3],
        channels=64,
        num_classes=11,
        ignore_index=11,
        norm_cfg=dict(type='BN'),
        loss_decode=dict(type='CrossEntropyLoss', avg_non_ignore=True),
    ),
    auxiliary_head=None,
)
