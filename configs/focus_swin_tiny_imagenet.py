# Swin-T's classifier and stochastic depth. The training recipe is LcT's, because the focus-group
# paper gives none.
_base_ = 'lct_tiny_imagenet.py'

model = dict(
    backbone=dict(_delete_=True, type='FocusSwin', arch='tiny', drop_path_rate=0.2),
    neck=dict(_delete_=True, type='GlobalAveragePooling'),
    head=dict(in_channels=768),
)
