_base_ = ['_base_/deeplabv3.py', '_base_/vocaug.py', '_base_/schedule_deeplabv3_vocaug.py']

starts_from = 'deeplabv3_lct_tiny_coco'
model = dict(
    backbone=dict(arch='tiny'),
    decode_head=dict(in_channels=144, channels=80),
    auxiliary_head=dict(in_channels=108, channels=40),
)
