"""Image classification, in mmpretrain."""

from typing import Any

from .base import Size, Task


class Classification(Task):
    name = 'classification'
    library = 'mmpretrain'
    paper_config = 'lct_tiny_imagenet'
    paper_fine_tunes = False
    metric = 'accuracy/top1'
    head = 'head'
    visualizer = 'UniversalVisualizer'
    dump_metric = 'DumpResults'
    decodes = False
    learns_from_unlabelled = True
    small_batch_size, min_steps = 32, 1400

    def input_side(self, short: int, long: int) -> float:
        return 0.75 * (short * long) ** 0.5

    def dummy_sample(self, model: Any, size: Size) -> Any:
        from mmpretrain.structures import DataSample

        return DataSample().set_gt_label(0)
