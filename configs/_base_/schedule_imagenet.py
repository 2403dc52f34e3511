# The paper's Table 2. The exclusions from weight decay and the EMA's warm-up are our choices.
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=300, val_interval=1)

optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='AdamW', lr=6.84e-4, weight_decay=0.05),
    paramwise_cfg=dict(
        norm_decay_mult=0.0,
        bias_decay_mult=0.0,
        custom_keys=dict(focus_weight=dict(decay_mult=0.0)),
    ),
    accumulative_counts=7,
)
param_scheduler = [
    dict(type='LinearLR', start_factor=1e-3, by_epoch=True, end=20, convert_to_iter_based=True),
    dict(type='CosineAnnealingLR', by_epoch=True, begin=20, convert_to_iter_based=True),
]
auto_scale_lr = dict(enable=False, base_batch_size=700)

# The EMA's decay rises to the paper's 0.9999 over 40,000 steps, so that the averaged weights of a
# short run are usable too.
custom_hooks = [
    dict(
        type='EMAHook',
        ema_type='MomentumAnnealingEMA',
        momentum=1e-4,
        gamma=4,
        update_buffers=True,
        evaluate_on_origin=True,
    )
]
