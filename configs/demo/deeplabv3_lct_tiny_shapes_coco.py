# The demo's first segmentation stage: generated shapes in COCO's layout.
_base_ = '../deeplabv3_lct_tiny_coco.py'
_base_.model.backbone.pop('init_cfg')  # The backbone trains from scratch.

head = dict(num_classes=4)
model = dict(data_preprocessor=dict(size=(192, 192)), decode_head=head, auxiliary_head=head)

train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
train_pipeline[2].update(scale=(256, 256), ratio_range=(0.8, 1.2))
train_pipeline[3].crop_size = (192, 192)
test_pipeline[1].scale = (256, 256)

shapes = dict(
    data_root='work_dirs/demo/shapes/coco',
    metainfo=dict(classes=('background', 'circle', 'square', 'triangle')),
)
train_dataloader = dict(batch_size=4, num_workers=1, dataset=dict(shapes, pipeline=train_pipeline))
val_dataloader = dict(num_workers=1, dataset=dict(shapes, pipeline=test_pipeline))
test_dataloader = val_dataloader

train_cfg = dict(max_epochs=1)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
param_scheduler = _base_.param_scheduler
param_scheduler[0].end = param_scheduler[1].begin = 20
auto_scale_lr = dict(base_batch_size=4)
randomness = dict(seed=0)
