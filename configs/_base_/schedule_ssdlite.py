# The paper's Table 2. The step factor and the exclusions from weight decay are our choices.
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=60, val_interval=1)

optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='AdamW', lr=2e-4, weight_decay=0.03),
    paramwise_cfg=dict(
        norm_decay_mult=0.0,
        bias_decay_mult=0.0,
        custom_keys=dict(focus_weight=dict(decay_mult=0.0)),
    ),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=1e-3, by_epoch=False, begin=0, end=600),
    dict(type='MultiStepLR', by_epoch=True, milestones=[35, 45, 52, 57], gamma=0.1),
]
auto_scale_lr = dict(enable=False, base_batch_size=32)
