"""Exports a config's model, checks the result against PyTorch, and says what int8 costs."""

import copy
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from mmengine import Config
from mmengine.evaluator import Evaluator
from torch import Tensor

from ..datasets.images import images_under, read_image
from ..engine import console, fit, loaders
from ..engine.deploy import deploy
from ..engine.images import ImagePipeline
from ..engine.samples import input_channels
from ..errors import InputError, blame
from ..files import written_whole
from ..models.weights import load_model, read_checkpoint
from . import require_onnx
from .graphs import GRAPHS, Graph
from .int8 import quantize
from .runtime import Session, to_onnx, without_raw

#: The largest difference from PyTorch that passes, as a share of the largest raw output.
TOLERANCE = 1e-3
#: Of the calibration folder, every third image is held out, and this many are used at most.
MIN_IMAGES, MAX_IMAGES = 3, 192


@dataclass
class Report:
    input_shape: tuple[int, ...]
    outputs: tuple[str, ...]
    difference: float
    #: The share of int8's answers that are fp32's, and the images that were held out for it.
    agreement: tuple[float, int] | None = None
    #: The test set's scores, for 'fp32' and 'int8'.
    scores: dict[str, dict[str, float]] = field(default_factory=dict)


def export(
    cfg: Config,
    checkpoint: str | None,
    out: Path,
    *,
    size: tuple[int, int] | None = None,
    batch: int = 1,
    calibration: Path | None = None,
    score: bool = False,
) -> Report:
    """Write ``out`` whole or not at all. With a ``calibration`` folder of images, it is int8."""
    require_onnx()
    paths = _calibration_images(calibration) if calibration else []
    if score:
        loaders.check_split(cfg, 'test')
    model = fit.model_of(cfg)
    content = read_checkpoint(checkpoint) if checkpoint else {}
    if checkpoint:
        load_model(model, content, checkpoint)
    pipeline = ImagePipeline(cfg)
    size = size or pipeline.input_size(model)
    shape = (batch, input_channels(model), *size)
    noise = 255 * torch.rand(shape, generator=torch.Generator().manual_seed(0))
    with blame(f'The model does not run at {size[0]}×{size[1]}', 'Choose another --size.'):
        graph = GRAPHS[cfg.default_scope](model, size)
        with torch.no_grad():
            expected = graph(noise)[-1]
    deploy(model)
    exported = to_onnx(graph, noise)
    with blame('ONNX Runtime cannot run this model', 'Upgrade it, or use a shipped head.'):
        report = Report(shape, graph.outputs, _checked(Session(exported)(noise)[-1], expected))
    files = {'fp32': without_raw(exported)}

    if paths:
        held_out = paths[2::3]
        seen = (path for path in paths if path not in held_out)
        with blame('This model cannot be quantised', 'Export it without --int8.'):
            files['int8'] = quantize(files['fp32'], _batches(seen, pipeline, shape))
            sessions = [Session(each) for each in files.values()]
        shares = [
            graph.agreement(*(run(image) for run in sessions))
            for image in _batches(iter(held_out), pipeline, shape)
        ]
        report.agreement = (torch.tensor(shares).nanmean().item(), len(held_out))
    if score:
        report.scores = {name: _scores(cfg, graph, each, shape) for name, each in files.items()}
    classes = (content.get('meta', {}).get('dataset_meta') or {}).get('classes') or ()
    *_, result = files.values()
    result.metadata_props.add(key='classes', value=json.dumps(list(classes)))
    with written_whole(out) as partial:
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
        yield _as_input(pipeline(read_image(path))['inputs'][0], shape)


def _as_input(bgr: Tensor, shape: Sequence[int]) -> Tensor:
    """A pipeline's image as the file takes it, repeated to fill the batch."""
    image = F.interpolate(bgr.flip(0)[None].float(), tuple(shape[2:]), mode='bilinear')
    return image.repeat(shape[0], 1, 1, 1)


def _scores(cfg: Config, graph: Graph, model: Any, shape: Sequence[int]) -> dict[str, float]:
    run = Session(model)
    with console.silence():
        loader = loaders.build_loader(copy.deepcopy(cfg.test_dataloader), training=False)
        evaluator = Evaluator(cfg.test_evaluator)
        dataset: Any = loader.dataset
        evaluator.dataset_meta = dataset.metainfo
        fit.check_labels(graph.model, dataset)
        fit.limit_top_k(evaluator, graph.model)
        for data in loader:
            for image, sample in zip(data['inputs'], data['data_samples'], strict=True):
                graph.record(run(_as_input(image, shape)), 0, sample)
            evaluator.process(data['data_samples'], data)
        return evaluator.evaluate(len(dataset))
