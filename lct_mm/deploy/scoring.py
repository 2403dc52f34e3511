"""Scores an exported model on its config's test set."""

import copy
from typing import Any

from mmengine.evaluator import Evaluator

from ..common import console
from ..engine import checks, dataloaders
from ..engine.evaluation import speed_up_metrics
from ..inference.backend import Backend
from ..inference.loading import TrainedModel
from ..inference.results import RESULT_TYPES


def score_backend(backend: Backend, trained: TrainedModel, network: Any) -> dict[str, float]:
    """Return a back end's scores on the test set of the model that it was exported from.

    The back end prepares each image as the file's metadata says, so the scores include the effect
    of that preprocessing.

    Args:
        backend: Runs the exported model.
        trained: The original model, whose config gives the test set and the metrics.
        network: The built PyTorch model, which is used only to check the labels and metrics.
    """
    cfg = trained.cfg
    with console.silence():
        loader = dataloaders.build_loader(copy.deepcopy(cfg.test_dataloader), training=False)
        evaluator = Evaluator(cfg.test_evaluator)
        speed_up_metrics(evaluator)
        dataset: Any = loader.dataset
        evaluator.dataset_meta = dataset.metainfo
        checks.check_labels(network, dataset)
        checks.check_class_names(trained.checkpoint, dataset)
        checks.limit_top_k(evaluator, network)
        for data in loader:
            for image, sample in zip(data['inputs'], data['data_samples'], strict=True):
                # The loader's pixels are used only for a dataset without files, such as CIFAR.
                pixels = image.permute(1, 2, 0).numpy()
                if path := sample.get('img_path'):
                    pixels = backend.reader.read(path, tuple(sample.ori_shape))
                (arrays,) = backend.run([backend.prepare(pixels)])
                RESULT_TYPES[backend.task].store_prediction(arrays, sample)
            evaluator.process(data['data_samples'], data)
        return evaluator.evaluate(len(dataset))
