custom_imports = dict(imports=['lct_mm'], allow_failed_imports=False)
runner_type = 'LcTRunner'

# The recipe's total batch, auto_scale_lr.base_batch_size, is divided among the processes.
share_batch = True

# docs/training.md explains these three settings. A config without them runs as it does in its
# library's own tools.
precision = 'auto'
fast_training = True
short_run_corrections = True

default_hooks = dict(
    logger=dict(type='LoggerHook', interval=50),
    checkpoint=dict(type='CheckpointHook', interval=1, max_keep_ckpts=3, save_best='auto'),
)
log_processor = dict(type='LogProcessor', window_size=50, by_epoch=True)
env_cfg = dict(cudnn_benchmark=True, mp_cfg=dict(opencv_num_threads=0))
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
load_from = None
resume = False
