# The demo's classifier: three generated shapes at 64×64.
_base_ = '../lct_tiny_imagenet.py'

model = dict(head=dict(num_classes=3))

train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
train_pipeline[1].update(scale=64, crop_ratio_range=(0.7, 1.0))
test_pipeline[1].scale = test_pipeline[2].crop_size = 64

root = 'work_dirs/demo/shapes/folders'
in_process = dict(num_workers=0, persistent_workers=False)
train_dataloader = dict(
    in_process, batch_size=16, dataset=dict(data_root=root, pipeline=train_pipeline)
)
val_dataloader = dict(in_process, dataset=dict(data_root=root, pipeline=test_pipeline))
val_evaluator = test_evaluator = dict(topk=1)
test_dataloader = val_dataloader

train_cfg = dict(max_epochs=4)
optim_wrapper = dict(optimizer=dict(lr=1e-3), accumulative_counts=1)
param_scheduler = _base_.param_scheduler
param_scheduler[0].end = param_scheduler[1].begin = 1
auto_scale_lr = dict(base_batch_size=16)
randomness = dict(seed=0)
