"""Raises a detector's limits on the number of objects in an image, to suit a crowded dataset."""

import math
from collections import Counter
from typing import Any

from ...configuration.editor import ConfigEditor
from ...datasets.custom.manifest import Manifest

#: COCO's protocol scores at most this many detections of one class in one image.
COCO_CAP = 100
#: Each setting must be at least this multiple of the largest number of objects in an image. The
#: surplus leaves room for wrong detections.
CAP_FACTORS = dict(max_per_img=1.5, nms_pre=5)


def raise_model_caps(editor: ConfigEditor, data: Manifest) -> None:
    """Raise ``max_per_img``, ``nms_pre`` and ``num_queries`` to suit the most crowded image."""
    max_objects = max(len(sample.instances) for sample in data.samples)
    reason = f'an image has {max_objects} objects'
    for path, node in list(editor.nodes(('model', 'test_cfg'))):
        for key, factor in CAP_FACTORS.items():
            if 0 < (node.get(key) or 0) < factor * max_objects:
                editor.set((*path, key), math.ceil(factor * max_objects), reason)
    queries = editor.get(('model', 'num_queries'))
    if queries and queries < max_objects:
        editor.set(('model', 'num_queries'), math.ceil(1.5 * max_objects), reason)


def coco_metric(data: Manifest) -> dict[str, Any]:
    """Return the config of the COCO metric for a dataset.

    This is the stock ``CocoMetric``, unless an image has more than ``COCO_CAP`` objects of one
    class. Then it is ``LcTCocoMetric``, with a higher limit on the detections that are scored.
    """
    max_of_one_class = 0
    for sample in data.samples:
        class_counts = Counter(instance.name for instance in sample.instances)
        max_of_one_class = max([max_of_one_class, *class_counts.values()])
    if max_of_one_class <= COCO_CAP:
        return dict(type='CocoMetric')
    cap = math.ceil(CAP_FACTORS['max_per_img'] * max_of_one_class)
    return dict(type='LcTCocoMetric', proposal_nums=(1, 10, cap))
