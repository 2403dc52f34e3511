"""pycocotools gives mAP for 100 detections an image alone, and -1 if that is not among its caps."""

from functools import wraps
from typing import Any

COCO_CAP = 100


def repair(module: Any) -> None:
    summarize = module.COCOeval.summarize

    @wraps(summarize)
    def summarize_at_the_last_cap(self: Any) -> None:
        summarize(self)
        if self.params.iouType != 'keypoints' and COCO_CAP not in self.params.maxDets:
            precision = self.eval['precision'][..., 0, -1]  # of all areas
            if (precision > -1).any():
                self.stats[0] = precision[precision > -1].mean()

    module.COCOeval.summarize = summarize_at_the_last_cap
