"""The base class of the tasks."""

from abc import ABC, abstractmethod
from typing import Any

import torch

#: Height and width.
Size = tuple[int, int]


class Task(ABC):
    """The facts about one task that the rest of the package needs. Each task has one instance."""

    #: The task's name in messages and JSON files.
    name: str
    #: The task's OpenMMLab library, which is also a config's ``default_scope``.
    library: str
    #: The name of the shipped config that has the paper's settings.
    paper_config: str
    #: The key of the metric by which runs are compared.
    metric: str
    #: The name of the model's attribute that holds the head that predicts the classes.
    head: str
    #: The registered type of the library's visualizer.
    visualizer: str
    #: The registered metric that pickles the predictions of ``test --out``. It is None for
    #: segmentation, whose masks are saved as PNG files instead.
    dump_metric: str | None = None

    #: The batch size for a small dataset.
    small_batch_size: int
    #: The number of training steps that a run on a small dataset should reach.
    min_steps: int
    #: Whether the paper's config starts from a pretrained backbone, so that its learning rate is
    #: one for fine-tuning.
    paper_fine_tunes: bool = True
    #: Whether a new neck and head train at a higher learning rate than a pretrained backbone.
    heads_learn_faster: bool = True
    #: Whether ``train --unlabelled`` supports the task.
    learns_from_unlabelled: bool = False
    #: Whether the library's layer-wise learning rate decay works with our backbones. It does if
    #: the library asks the backbone for the depth of each layer.
    supports_layer_decay: bool = False

    #: Whether the model predicts boxes, so that the input size must suit anchors and small objects.
    predicts_boxes: bool = False
    #: Whether the ground truth is a class for each pixel, in which 255 marks ignored pixels.
    has_pixel_labels: bool = False
    #: Whether a change of the training size sets the test size to the same value. Otherwise the
    #: test size keeps its ratio to the training crop.
    tests_at_training_side: bool = False
    #: Whether decoding the head's output into a prediction takes long enough to be benchmarked.
    decodes: bool = True

    def __reduce__(self) -> str:
        """Pickle and copy as the name of the one instance, since tables are keyed by identity."""
        return self.name.upper()

    @abstractmethod
    def input_side(self, short: int, long: int) -> float:
        """Return the training input side, in pixels, that suits a dataset's images.

        Args:
            short: The median length of the images' short sides.
            long: The median length of the images' long sides.
        """

    @abstractmethod
    def dummy_sample(self, model: Any, size: Size) -> Any:
        """Return a data sample with made-up ground truth, for running a model without a dataset.

        Args:
            model: The model, which decides what kinds of ground truth are needed.
            size: The height and width of the image.
        """


def centre_mask(size: Size) -> torch.Tensor:
    """Return a mask of shape (1, H, W) that is 1 in the middle half of both axes, and else 0."""
    height, width = size
    mask = torch.zeros(1, height, width, dtype=torch.long)
    mask[:, height // 4 : 3 * height // 4, width // 4 : 3 * width // 4] = 1
    return mask
