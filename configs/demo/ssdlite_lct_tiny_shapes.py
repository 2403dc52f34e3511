# The demo's detector: three generated shapes at 160×160.
_base_ = '../ssdlite_lct_tiny_coco.py'
_base_.model.backbone.pop('init_cfg')  # The backbone trains from scratch.

model = dict(
    bbox_head=dict(
        num_classes=3,
        anchor_generator=dict(
            strides=[4, 8, 16, 32, 53, 80],
            min_sizes=[12, 24, 40, 64, 96, 128],
            max_sizes=[24, 40, 64, 96, 128, 160],
        ),
    )
)

resize = dict(type='Resize', scale=(160, 160), keep_ratio=False)
train_pipeline = [
    dict(type='LoadImageFromFile', imdecode_backend='lct_mm'),
    dict(type='LoadAnnotations', with_bbox=True),
    resize,
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackDetInputs'),
]
test_pipeline = _base_.test_pipeline
test_pipeline[1] = resize

shapes = dict(
    data_root='work_dirs/demo/shapes/coco', metainfo=dict(classes=('circle', 'square', 'triangle'))
)
train_dataloader = dict(batch_size=8, num_workers=0, dataset=dict(shapes, pipeline=train_pipeline))
val_dataloader = dict(num_workers=0, dataset=dict(shapes, pipeline=test_pipeline))
train_dataloader['persistent_workers'] = val_dataloader['persistent_workers'] = False
val_evaluator = dict(ann_file='work_dirs/demo/shapes/coco/annotations/instances_val2017.json')
test_dataloader = val_dataloader
test_evaluator = val_evaluator

train_cfg = dict(max_epochs=2)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=30),
    dict(type='CosineAnnealingLR', by_epoch=False),
]
auto_scale_lr = dict(base_batch_size=8)
default_hooks = dict(logger=dict(interval=20))
randomness = dict(seed=0)
