_base_ = 'lct_small_imagenet_baseline.py'

model = dict(backbone=dict(window_sizes=(7, 7, 7, 1)))
