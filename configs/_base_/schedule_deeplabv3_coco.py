# The paper's Table 2. The exclusions from weight decay are our choice.
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=50, val_interval=1)

optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='AdamW', lr=6e-5, weight_decay=0.02),
    paramwise_cfg=dict(
        norm_decay_mult=0.0,
        bias_decay_mult=0.0,
        custom_keys=dict(focus_weight=dict(decay_mult=0.0)),
    ),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=1e-3, by_epoch=False, end=1500),
    dict(type='CosineAnnealingLR', by_epoch=False, begin=1500),
]
auto_scale_lr = dict(enable=False, base_batch_size=16)
