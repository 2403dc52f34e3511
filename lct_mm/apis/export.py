"""Exports a model, checks the result against PyTorch, and says what int8 costs."""

import copy
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.evaluator import Evaluator
from torch import Tensor

from .. import console
from ..checkpoints.metadata import dataset_meta
from ..configuration.dummy_data import input_channels
from ..configuration.validation import check_split
from ..datasets.images import images_under
from ..deploy import require_onnx
from ..deploy.graphs import GRAPHS, Graph
from ..deploy.int8 import quantize
from ..deploy.runtime import Session, runtime_errors, to_onnx, without_raw
from ..engine import checks, dataloaders
from ..errors import CONFIG_ERRORS, InputError, library_errors
from ..files import atomic_write, check_output_path
from ..inference.loading import ModelSource, TrainedModel, open_model
from ..inference.optimize import optimize_for_inference
from ..inference.pipeline import ImagePipeline

#: The largest difference from PyTorch that passes, as a fraction of the largest raw output.
TOLERANCE = 1e-3
#: Of the calibration folder, every third image is held out, and this many are used at most.
MIN_IMAGES, MAX_IMAGES = 3, 192


@dataclass
class ExportReport:
    path: Path
    #: Whether the weights come from a checkpoint, or are random.
    trained: bool
    input_shape: tuple[int, ...]
    outputs: tuple[str, ...]
    difference: float
    #: The fraction of int8's answers that are fp32's, and the images that were held out for it.
    agreement: tuple[float, int] | None = None
    #: The test set's scores, for 'fp32' and 'int8'.
    scores: dict[str, dict[str, float]] = field(default_factory=dict)


def export(
    model: ModelSource,
    out: str | Path,
    *,
    size: tuple[int, int] | None = None,
    batch_size: int = 1,
    int8: str | Path | None = None,
    score: bool = False,
    data_root: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> ExportReport:
    """Write ``out`` whole or not at all. ``int8`` is a folder of images to calibrate on."""
    require_onnx()
    if data_root and not score:
        raise InputError('--data-root is for --score. Add that, or leave it out.')
    out = check_output_path(Path(out), ('.onnx',), overwrite)
    paths = _calibration_images(Path(int8)) if int8 else []
    trained = open_model(model, cfg_options=cfg_options, data_root=data_root, allow_untrained=True)
    if score:
        trained.require_test_set()
        check_split(trained.cfg, 'test')
    cfg, network = trained.cfg, trained.build()
    pipeline = ImagePipeline(cfg)
    size = size or pipeline.input_size(network)
    shape = (batch_size, input_channels(network), *size)
    noise = 255 * torch.rand(shape, generator=torch.Generator().manual_seed(0))
    with library_errors(f'The model does not run at {size[0]}×{size[1]}', 'Choose another --size.'):
        graph = GRAPHS[trained.task](network, size)
        with torch.no_grad():
            expected = graph(noise)[-1]
    optimize_for_inference(network)
    exported = to_onnx(graph, noise)
    difference = _checked(Session(exported)(noise)[-1], expected)
    report = ExportReport(out, bool(trained.source), shape, graph.outputs, difference)
    files = {'fp32': without_raw(exported)}

    if paths:
        held_out = paths[2::3]
        seen = (path for path in paths if path not in held_out)
        with library_errors(
            'This model cannot be quantised',
            'Export it without --int8.',
            (*CONFIG_ERRORS, *runtime_errors()),
        ):
            files['int8'] = quantize(files['fp32'], _batches(seen, pipeline, shape))
            sessions = [Session(each) for each in files.values()]
        fractions = [
            graph.agreement(*(run(image) for run in sessions))
            for image in _batches(iter(held_out), pipeline, shape)
        ]
        report.agreement = (torch.tensor(fractions).nanmean().item(), len(held_out))
    if score:
        report.scores = {name: _scores(trained, graph, each, shape) for name, each in files.items()}
    classes = dataset_meta(trained.checkpoint).get('classes') or ()
    *_, result = files.values()
    result.metadata_props.add(key='classes', value=json.dumps(list(classes)))
    with atomic_write(out) as partial:
        partial.write_bytes(result.SerializeToString())
    return report


def _checked(found: Tensor, expected: Tensor) -> float:
    difference = ((found - expected).abs().max() / expected.abs().max()).item()
    if not difference <= TOLERANCE:
        raise InputError(
            f"ONNX Runtime's outputs differ from PyTorch's by {difference:.2g} of their size, so "
            'nothing was written. Upgrade onnxruntime and onnxscript, or use a shipped head.'
        )
    return difference


def _calibration_images(folder: Path) -> list[Path]:
    paths = images_under(folder)
    if len(paths) < MIN_IMAGES:
        raise InputError(
            f'{folder} holds {len(paths)} images. Give --int8 a folder of about {MAX_IMAGES} that '
            'are like those the model will see.'
        )
    return paths[:: math.ceil(len(paths) / MAX_IMAGES)]


def _batches(
    paths: Iterator[Path], pipeline: ImagePipeline, shape: Sequence[int]
) -> Iterator[Tensor]:
    for path in paths:
        yield _as_input(pipeline(pipeline.read(path))['inputs'][0], shape)


def _as_input(bgr: Tensor, shape: Sequence[int]) -> Tensor:
    """A pipeline's image as the file takes it, repeated to fill the batch."""
    image = F.interpolate(bgr.flip(0)[None].float(), tuple(shape[2:]), mode='bilinear')
    return image.repeat(shape[0], 1, 1, 1)


def _scores(
    trained: TrainedModel, graph: Graph, model: Any, shape: Sequence[int]
) -> dict[str, float]:
    cfg, run = trained.cfg, Session(model)
    with console.silence():
        loader = dataloaders.build_loader(copy.deepcopy(cfg.test_dataloader), training=False)
        evaluator = Evaluator(cfg.test_evaluator)
        dataset: Any = loader.dataset
        evaluator.dataset_meta = dataset.metainfo
        checks.check_labels(graph.model, dataset)
        checks.check_class_names(trained.checkpoint, dataset)
        checks.limit_top_k(evaluator, graph.model)
        for data in loader:
            for image, sample in zip(data['inputs'], data['data_samples'], strict=True):
                graph.record(run(_as_input(image, shape)), 0, sample)
            evaluator.process(data['data_samples'], data)
        return evaluator.evaluate(len(dataset))
