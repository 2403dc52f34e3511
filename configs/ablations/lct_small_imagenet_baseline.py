# Table 6's rows "[7, 4, 2, 1]", "IRB" and "LN+BN", on the shorter schedule of section 4.4.
_base_ = '../lct_small_imagenet.py'

train_cfg = dict(max_epochs=50)
optim_wrapper = dict(optimizer=dict(lr=2.73e-4))
param_scheduler = _base_.param_scheduler
param_scheduler[0].end = param_scheduler[1].begin = 10
