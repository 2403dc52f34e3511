_base_ = 'lct_small_imagenet_baseline.py'

model = dict(backbone=dict(norm_cfg=dict(type='LN')), neck=dict(norm_cfg=dict(type='LN')))
