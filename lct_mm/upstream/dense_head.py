"""Access to the steps of a dense head's prediction, which mmdet keeps private."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

FILTER_FUNCTION = 'filter_scores_and_topk'


def rescale_and_suppress(head: Any, boxes: Any, meta: dict, rescale: bool) -> Any:
    """Run the head's post-processing, including NMS, on one image's decoded boxes.

    With ``rescale``, the boxes are first scaled back to the original image.
    """
    return head._bbox_post_process(boxes, head.test_cfg, rescale, True, meta)


@contextmanager
def fixed_shapes(head: Any) -> Iterator[None]:
    """Inside the block, make a head keep each box that it would drop before NMS, with score 0.

    The shapes in its decoding then do not depend on the data, so that it can be traced. Heads drop
    boxes in two ways, and both are replaced: ``filter_scores_and_topk``, and indexing with a mask.
    """
    modules = {sys.modules[kind.__module__] for kind in type(head).__mro__}
    with ExitStack() as patches, _ZeroMaskedRows():
        for module in modules:
            if hasattr(module, FILTER_FUNCTION):
                patches.enter_context(
                    mock.patch.object(module, FILTER_FUNCTION, _filter_with_fixed_shapes)
                )
        yield


class _ZeroMaskedRows(TorchFunctionMode):
    """Makes ``tensor[mask]`` keep every row, and set to zero the rows that it would drop."""

    def __torch_function__(
        self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if getattr(func, '__name__', '') == '__getitem__':
            tensor, index = args
            mask, *rest = index if isinstance(index, tuple) and index else (index,)
            if isinstance(mask, Tensor) and mask.dtype == torch.bool:
                trailing_axes = [1] * (tensor.dim() - 1)
                row_mask = mask.view(-1, *trailing_axes)
                zeroed = torch.where(row_mask, tensor, torch.zeros_like(tensor))
                return zeroed[(slice(None), *rest)]
        return func(*args, **(kwargs or {}))


def _filter_with_fixed_shapes(
    scores: Tensor, score_thr: float, topk: int, results: dict[str, Tensor] | None = None
) -> tuple:
    """Do what mmdet's ``filter_scores_and_topk`` does, but set low scores to 0 and keep them.

    Returns:
        The ``topk`` highest of the (priors, classes) ``scores``, their labels, the indices of their
        priors, and those priors' rows of each tensor in ``results``.
    """
    priors, classes = scores.shape
    limit = topk if topk > 0 else priors * classes
    # The k highest scores all belong to the k priors whose best scores are the highest.
    best_priors = scores.amax(dim=1).topk(min(limit, priors)).indices
    scores, best = scores.index_select(0, best_priors).flatten().topk(min(limit, priors * classes))
    rows = torch.div(best, classes, rounding_mode='trunc')
    chosen = best_priors.index_select(0, rows)
    kept = results and {name: values.index_select(0, chosen) for name, values in results.items()}
    return scores * (scores > score_thr), best - rows * classes, chosen, kept
