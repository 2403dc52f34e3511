_base_ = 'deeplabv3_lct_tiny_vocaug.py'

starts_from = 'deeplabv3_focus_lct_tiny_coco'
model = dict(
    backbone=dict(
        _delete_=True,
        type='FocusLcT',
        arch='tiny',
        output_stride=16,
        out_indices=(2, 3),
        drop_path_rate=0.1,
    )
)
