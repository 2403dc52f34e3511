# A small set of class folders, from scratch: ten ImageNet classes at a low resolution.
_base_ = '../lct_tiny_imagenet.py'

model = dict(head=dict(num_classes=10))

train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
train_pipeline[1].update(scale=96, crop_ratio_range=(0.3, 1.0))
test_pipeline[1].scale, test_pipeline[2].crop_size = 128, 112

root = 'data/imagenette'
train_dataloader = dict(batch_size=32, dataset=dict(data_root=root, pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(data_root=root, pipeline=test_pipeline))
test_dataloader = val_dataloader

train_cfg = dict(max_epochs=40, val_interval=10)
optim_wrapper = dict(optimizer=dict(lr=2e-3), accumulative_counts=1)
param_scheduler = _base_.param_scheduler
param_scheduler[0].end = param_scheduler[1].begin = 3
auto_scale_lr = dict(base_batch_size=32)
randomness = dict(seed=0)
