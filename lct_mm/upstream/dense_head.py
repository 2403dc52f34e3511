"""The last step of a dense head's prediction, which mmdet keeps private."""

from typing import Any


def rescale_and_suppress(head: Any, boxes: Any, meta: dict, rescale: bool) -> Any:
    return head._bbox_post_process(boxes, head.test_cfg, rescale, True, meta)
