from types import SimpleNamespace

from lct_mm.checkpoints.metadata import describe_model


def test_anchors_that_come_in_pairs_are_described():
    from mmdet.models.task_modules import YOLOAnchorGenerator

    anchors = YOLOAnchorGenerator([32, 16], [[(116, 90)], [(30, 61)]])
    model = SimpleNamespace(bbox_head=SimpleNamespace(prior_generator=anchors))
    assert describe_model(model)['anchor_sizes'] == [116, 90, 30, 61]
