# The paper's Table 2: the COCO stage's schedule, by iteration and at a lower learning rate.
_base_ = ['schedule_deeplabv3_coco.py', 'runtime_seg.py']

train_cfg = dict(_delete_=True, type='IterBasedTrainLoop', max_iters=40_000, val_interval=2000)
optim_wrapper = dict(optimizer=dict(lr=1e-5, weight_decay=0.01))

default_hooks = dict(
    logger=dict(log_metric_by_epoch=False), checkpoint=dict(by_epoch=False, interval=2000)
)
log_processor = dict(by_epoch=False)
