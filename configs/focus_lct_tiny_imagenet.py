_base_ = 'lct_tiny_imagenet.py'

model = dict(backbone=dict(_delete_=True, type='FocusLcT', arch='tiny', drop_path_rate=0.1))
