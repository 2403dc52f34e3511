# COCO 2017 with VOC's classes. It differs from the VOC config only in where the masks come from.
_base_ = 'vocaug.py'

train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
train_pipeline[1] = test_pipeline[2] = dict(type='LcTLoadCocoMask')

train_dataloader = dict(
    sampler=dict(type='DefaultSampler'),
    drop_last=True,  # DeepLabV3's BatchNorm cannot train on a last batch of one image.
    dataset=dict(
        _delete_=True,
        type='LcTCocoSegDataset',
        data_root='data/coco',
        ann_file='annotations/instances_train2017.json',
        data_prefix=dict(img_path='train2017/'),
        filter_cfg=dict(min_area=1000),
        pipeline=train_pipeline,
    ),
)
val_dataloader = dict(
    dataset=dict(
        _delete_=True,
        type='LcTCocoSegDataset',
        data_root='data/coco',
        ann_file='annotations/instances_val2017.json',
        data_prefix=dict(img_path='val2017/'),
        test_mode=True,
        pipeline=test_pipeline,
    )
)
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader['dataset']))
