_base_ = 'ssdlite_lct_small_coco.py'

model = dict(
    backbone=dict(
        _delete_=True,
        type='FocusLcT',
        arch='small',
        out_indices=(0, 1, 2, 3),
        drop_path_rate=0.1,
        init_cfg=dict(type='Pretrained', checkpoint='auto'),
    )
)
