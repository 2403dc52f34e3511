"""Image classification, in mmpretrain."""

from typing import Any

from .base import Size, Task


class Classification(Task):
    name = 'classification'
    library = 'mmpretrain'
    paper_config = 'lct_tiny_imagenet'
    metric = 'accuracy/top1'
    head = 'head'
    visualizer = 'UniversalVisualizer'
    dump_metric = 'DumpResults'

    small_batch_size = 32
    min_steps = 1400
    paper_fine_tunes = False
    heads_learn_faster = False
    learns_from_unlabelled = True
    supports_layer_decay = True

    decodes = False

    def input_side(self, short: int, long: int) -> float:
        """Return three quarters of the side of a square with the images' area."""
        return 0.75 * (short * long) ** 0.5

    def dummy_sample(self, model: Any, size: Size) -> Any:
        """Return a data sample that is labelled as class 0."""
        from mmpretrain.structures import DataSample

        return DataSample().set_gt_label(0)


CLASSIFICATION = Classification()
