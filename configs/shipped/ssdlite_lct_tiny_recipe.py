# The recipe of the shipped detector ssdlite_lct_tiny: the paper's model, for few photos and little
# compute. benchmarks/detector_data.py prepares the data.
_base_ = '../ssdlite_lct_tiny_coco.py'

model = dict(
    # Each batch is resized to a side from 160 to 320. That is cheaper than a fixed 320, and
    # prepares the model for any input size.
    data_preprocessor=dict(
        batch_augments=[
            dict(type='BatchSyncRandomResize', random_size_range=(160, 320), interval=1)
        ]
    ),
    backbone=dict(frozen_stages=1, drop_path_rate=0.0),
    neck=dict(init_cfg=None),
    bbox_head=dict(init_cfg=dict(_delete_=True, type='LcTSSDInit')),
)
custom_hooks = [dict(type='LcTSharedClassesHook')]

photos = dict(data_root='data/detector', data_prefix=dict(img=''))
train_pipeline = [
    dict(type='LoadImageFromFile', imdecode_backend='lct_mm'),
    dict(type='LoadAnnotations', with_bbox=True),
    dict(type='FilterAnnotations', min_gt_bbox_wh=(0.01, 0.01), keep_empty=False),
    dict(type='MinIoURandomCrop', min_ious=(0.1, 0.3, 0.5, 0.7, 0.9), min_crop_size=0.3),
    dict(type='Resize', scale=(320, 320), keep_ratio=False),
    # This is milder than SSD's colour augmentation, which also shuffles the channels.
    dict(type='YOLOXHSVRandomAug'),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackDetInputs'),
]
train_dataloader = dict(
    batch_size=16,
    drop_last=True,
    dataset=dict(
        _delete_=True,
        type='ClassBalancedDataset',  # It repeats the photos of rare classes.
        oversample_thr=0.02,
        dataset=dict(photos, type='CocoDataset', ann_file='train.json', pipeline=train_pipeline),
    ),
)
val_dataloader = dict(dataset=dict(photos, ann_file='tuning.json'))
val_evaluator = dict(ann_file='data/detector/tuning.json')
test_dataloader = dict(dataset=dict(photos, ann_file='coco_val.json'))
test_evaluator = dict(ann_file='data/detector/coco_val.json')

train_cfg = dict(max_epochs=8, val_interval=4)
optim_wrapper = dict(
    optimizer=dict(lr=5e-4, betas=(0.9, 0.99)),
    paramwise_cfg=dict(custom_keys=dict(neck=dict(lr_mult=8), bbox_head=dict(lr_mult=8))),
)
param_scheduler = [dict(type='LcTWarmCosineLR', warm_up=0.03, by_epoch=False)]
auto_scale_lr = dict(base_batch_size=16)
randomness = dict(seed=0)
