# The classifier of the paper's section 3.3. Each size's config adds its channels.
model = dict(
    type='ImageClassifier',
    data_preprocessor=dict(
        type='ClsDataPreprocessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        to_rgb=True,
    ),
    backbone=dict(type='LcT', window_sizes=(7, 4, 2, 1), drop_path_rate=0.1),
    neck=dict(type='LcTPoolingNeck'),
    head=dict(
        type='LinearClsHead',
        num_classes=1000,
        loss=dict(type='LabelSmoothLoss', label_smooth_val=0.1, mode='original'),  # our choice
    ),
)
