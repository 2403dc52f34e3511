"""Raises a detector's limits on objects an image to what a dataset has."""

import math
from collections import Counter
from typing import Any

from ...configuration.editor import ConfigEditor
from ...datasets.custom.manifest import Manifest

#: COCO scores this many detections of a class in an image.
COCO_CAP = 100
#: By how much each setting exceeds the most objects in an image, to leave room for misses.
MARGINS = dict(max_per_img=1.5, nms_pre=5)


def raise_model_caps(editor: ConfigEditor, data: Manifest) -> None:
    most = max(len(item.instances) for item in data.samples)
    for path, node in list(editor.nodes(('model', 'test_cfg'))):
        for key, margin in MARGINS.items():
            if 0 < (node.get(key) or 0) < margin * most:
                editor.set((*path, key), math.ceil(margin * most), f'an image has {most} objects')
    if (queries := editor.get(('model', 'num_queries'))) and queries < most:
        editor.set(('model', 'num_queries'), math.ceil(1.5 * most), f'an image has {most} objects')


def coco_metric(data: Manifest) -> dict[str, Any]:
    """Return the metric's config. It keeps COCO's protocol wherever the data allows."""
    counts = (Counter(each.name for each in item.instances) for item in data.samples)
    most = max(max(each.values(), default=0) for each in counts)
    if most <= COCO_CAP:
        return dict(type='CocoMetric')
    return dict(
        type='LcTCocoMetric', proposal_nums=(1, 10, math.ceil(MARGINS['max_per_img'] * most))
    )
