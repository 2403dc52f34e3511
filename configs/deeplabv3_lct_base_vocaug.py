_base_ = ['_base_/deeplabv3.py', '_base_/vocaug.py', '_base_/schedule_deeplabv3_vocaug.py']

starts_from = 'deeplabv3_lct_base_coco'
model = dict(
    backbone=dict(arch='base'),
    decode_head=dict(in_channels=240, channels=144),
    auxiliary_head=dict(in_channels=192, channels=72),
)
