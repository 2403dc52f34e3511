_base_ = 'lct_small_imagenet_baseline.py'

model = dict(backbone=dict(ffn_dilation=3))
