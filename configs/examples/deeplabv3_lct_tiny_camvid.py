# Folders of images and masks, from scratch: CamVid at 240×180, where label 11 is unlabelled.
_base_ = '../deeplabv3_lct_tiny_vocaug.py'

starts_from = None
classes = (
    *('sky', 'building', 'pole', 'road', 'pavement', 'tree'),
    *('sign', 'fence', 'car', 'pedestrian', 'bicyclist'),
)
head = dict(num_classes=11, ignore_index=11)
model = dict(
    data_preprocessor=dict(size=(192, 192), seg_pad_val=11), decode_head=head, auxiliary_head=head
)

train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
train_pipeline[2].update(scale=(320, 240), ratio_range=(0.8, 1.5))
train_pipeline[3].update(crop_size=(192, 192), ignore_index=11)
test_pipeline[1].scale = (384, 288)


def camvid(split, pipeline):
    return dict(
        _delete_=True,
        type='BaseSegDataset',
        data_root='data/camvid',
        data_prefix=dict(img_path=split, seg_map_path=f'{split}annot'),
        metainfo=dict(classes=classes),
        pipeline=pipeline,
    )


train_dataloader = dict(batch_size=8, dataset=camvid('train', train_pipeline))
val_dataloader = dict(dataset=camvid('val', test_pipeline))
test_dataloader = dict(dataset=camvid('val', test_pipeline))
val_evaluator = test_evaluator = dict(ignore_index=11)

train_cfg = dict(max_iters=600, val_interval=200)
default_hooks = dict(checkpoint=dict(interval=200))
optim_wrapper = dict(optimizer=dict(lr=2e-3))
param_scheduler = _base_.param_scheduler
param_scheduler[0].end = param_scheduler[1].begin = 30
auto_scale_lr = dict(base_batch_size=8)
randomness = dict(seed=0)
