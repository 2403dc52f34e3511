_base_ = 'runtime.py'

default_scope = 'mmseg'
default_hooks = dict(
    checkpoint=dict(save_best='mIoU'), visualization=dict(type='SegVisualizationHook')
)
visualizer = dict(
    type='SegLocalVisualizer',
    name='visualizer',
    vis_backends=[dict(type='LocalVisBackend')],
    alpha=0.6,
)
sync_bn = 'torch'  # On several GPUs, BatchNorm still sees the whole batch.
