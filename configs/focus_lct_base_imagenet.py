_base_ = 'lct_base_imagenet.py'

model = dict(backbone=dict(_delete_=True, type='FocusLcT', arch='base', drop_path_rate=0.1))
