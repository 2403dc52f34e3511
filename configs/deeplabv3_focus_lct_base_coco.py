_base_ = 'deeplabv3_lct_base_coco.py'

model = dict(
    backbone=dict(
        _delete_=True,
        type='FocusLcT',
        arch='base',
        output_stride=16,
        out_indices=(2, 3),
        drop_path_rate=0.1,
        init_cfg=dict(type='Pretrained', checkpoint='auto'),
    )
)
