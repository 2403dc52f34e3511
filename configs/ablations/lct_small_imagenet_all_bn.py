_base_ = 'lct_small_imagenet_baseline.py'

model = dict(backbone=dict(local_norm_cfg=dict(type='BN')))
