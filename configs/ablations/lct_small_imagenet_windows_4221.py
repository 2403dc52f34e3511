_base_ = 'lct_small_imagenet_baseline.py'

model = dict(backbone=dict(window_sizes=(4, 2, 2, 1)))
