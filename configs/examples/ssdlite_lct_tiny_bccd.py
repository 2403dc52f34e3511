# A small dataset in VOC's XML format, from scratch: BCCD's three kinds of blood cell.
_base_ = '../ssdlite_lct_tiny_coco.py'
_base_.model.backbone.pop('init_cfg')  # The backbone trains from scratch.

model = dict(bbox_head=dict(num_classes=3))

bccd = dict(
    _delete_=True,
    type='XMLDataset',
    data_root='data/BCCD',
    data_prefix=dict(sub_data_root=''),
    metainfo=dict(classes=('RBC', 'WBC', 'Platelets')),
)
# With no JSON file to read, the metric takes the boxes from each sample's `instances`.
test_pipeline = _base_.test_pipeline
test_pipeline[-1].meta_keys += ('instances',)

train_dataloader = dict(
    batch_size=8,
    dataset=dict(bccd, ann_file='ImageSets/Main/train.txt', pipeline=_base_.train_pipeline),
)
val_dataloader = dict(
    dataset=dict(bccd, ann_file='ImageSets/Main/val.txt', test_mode=True, pipeline=test_pipeline)
)
val_evaluator = dict(ann_file=None)
test_dataloader = val_dataloader
test_evaluator = val_evaluator

# The COCO config's warm-up of 600 steps would be longer than this whole run.
train_cfg = dict(max_epochs=20, val_interval=5)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=50),
    dict(type='CosineAnnealingLR', T_max=20, end=20, convert_to_iter_based=True),
]
auto_scale_lr = dict(base_batch_size=8)
randomness = dict(seed=0)
