# The demo's second segmentation stage. It continues from the first stage, on shapes in VOC's layout
# and at a lower learning rate.
_base_ = 'deeplabv3_lct_tiny_shapes_coco.py'

starts_from = 'deeplabv3_lct_tiny_shapes_coco'

train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
train_pipeline[1] = test_pipeline[2] = dict(type='LoadAnnotations')


def voc_layout(split, pipeline):
    return dict(
        _delete_=True,
        type='LcTVOCAugDataset',
        data_root='work_dirs/demo/shapes/vocaug',
        split=split,
        metainfo=_base_.shapes.metainfo,
        pipeline=pipeline,
    )


train_dataloader = dict(dataset=voc_layout('trainaug', train_pipeline))
val_dataloader = dict(dataset=voc_layout('val', test_pipeline))
test_dataloader = dict(dataset=voc_layout('val', test_pipeline))

train_cfg = dict(max_epochs=1)
optim_wrapper = dict(optimizer=dict(lr=5e-4))
