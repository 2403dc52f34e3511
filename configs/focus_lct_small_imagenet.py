_base_ = 'lct_small_imagenet.py'

model = dict(backbone=dict(_delete_=True, type='FocusLcT', arch='small', drop_path_rate=0.1))
