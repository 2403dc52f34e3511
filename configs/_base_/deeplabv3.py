# DeepLabV3 at output stride 16, with an auxiliary head. Each size's config adds its channels.
model = dict(
    type='EncoderDecoder',
    data_preprocessor=dict(
        type='SegDataPreProcessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size=(512, 512),
        pad_val=0,
        seg_pad_val=255,
    ),
    backbone=dict(
        type='LcT',
        window_sizes=(8, 4, 2, 2),
        output_stride=16,
        out_indices=(2, 3),
        drop_path_rate=0.1,
    ),
    decode_head=dict(
        type='ASPPHead',
        in_index=1,
        dilations=(1, 6, 12, 18),
        num_classes=21,
        norm_cfg=dict(type='BN'),
        loss_decode=dict(type='CrossEntropyLoss', avg_non_ignore=True),
    ),
    auxiliary_head=dict(
        type='FCNHead',
        in_index=0,
        num_convs=1,
        concat_input=False,
        num_classes=21,
        norm_cfg=dict(type='BN'),
        loss_decode=dict(type='CrossEntropyLoss', avg_non_ignore=True, loss_weight=0.4),
    ),
    train_cfg=dict(),
    test_cfg=dict(mode='whole'),
)
