"""What every task must say about itself."""

from abc import ABC, abstractmethod
from typing import Any

import torch

#: Height and width.
Size = tuple[int, int]


class Task(ABC):
    name: str
    #: The OpenMMLab library, which is a config's ``default_scope``.
    library: str
    #: The shipped config that has the paper's settings.
    paper_config: str
    #: Whether that config starts from a pretrained backbone, and so has a fine-tuning rate.
    paper_fine_tunes = True
    #: The metric by which runs are compared.
    metric: str
    #: The model's attribute that predicts the classes.
    head: str
    visualizer: str
    learns_from_unlabelled = False
    #: The metric that pickles the predictions of ``test --out``. Masks are saved as PNGs instead.
    dump_metric: str | None = None
    #: Whether much work lies between the head's output and the prediction, and so is timed.
    decodes = True
    #: The batch size for a small dataset, and the fewest steps to train on one.
    small_batch_size: int
    min_steps: int

    @abstractmethod
    def input_side(self, short: int, long: int) -> float:
        """The training side that suits images of these median sides."""

    @abstractmethod
    def dummy_sample(self, model: Any, size: Size) -> Any:
        """Labels for an image of this size, for running a model without data."""


def centre_mask(size: Size) -> torch.Tensor:
    height, width = size
    mask = torch.zeros(1, height, width, dtype=torch.long)
    mask[:, height // 4 : 3 * height // 4, width // 4 : 3 * width // 4] = 1
    return mask
