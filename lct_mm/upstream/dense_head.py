"""The steps of a dense head's prediction, which mmdet keeps private."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

FILTER = 'filter_scores_and_topk'


def rescale_and_suppress(head: Any, boxes: Any, meta: dict, rescale: bool) -> Any:
    return head._bbox_post_process(boxes, head.test_cfg, rescale, True, meta)


@contextmanager
def fixed_shapes(head: Any) -> Iterator[None]:
    """Have a head keep, with a score of 0, each box that it would drop before NMS.

    Its decoding then has shapes that depend on no value, and so can be traced. Heads drop boxes
    in two ways: by mmdet's one filter, and by indexing with a mask.
    """
    modules = {sys.modules[kind.__module__] for kind in type(head).__mro__}
    with ExitStack() as patches, _MaskRows():
        for module in (each for each in modules if hasattr(each, FILTER)):
            patches.enter_context(mock.patch.object(module, FILTER, _best_scores))
        yield


class _MaskRows(TorchFunctionMode):
    """Makes ``tensor[mask]`` zero the other rows."""

    def __torch_function__(
        self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if getattr(func, '__name__', '') == '__getitem__':
            tensor, index = args
            mask, *rest = index if isinstance(index, tuple) and index else (index,)
            if isinstance(mask, Tensor) and mask.dtype == torch.bool:
                rows = mask.view(-1, *[1] * (tensor.dim() - 1))
                return torch.where(rows, tensor, torch.zeros_like(tensor))[(slice(None), *rest)]
        return func(*args, **(kwargs or {}))


def _best_scores(
    scores: Tensor, score_thr: float, topk: int, results: dict[str, Tensor] | None = None
) -> tuple:
    priors, classes = scores.shape
    limit = topk if topk > 0 else priors * classes
    # The best scores lie with the priors that have the best.
    likely = scores.amax(dim=1).topk(min(limit, priors)).indices
    scores, best = scores.index_select(0, likely).flatten().topk(min(limit, priors * classes))
    rows = torch.div(best, classes, rounding_mode='trunc')
    chosen = likely.index_select(0, rows)
    kept = results and {name: each.index_select(0, chosen) for name, each in results.items()}
    return scores * (scores > score_thr), best - rows * classes, chosen, kept
