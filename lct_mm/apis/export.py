"""Exports a model, checks the result against PyTorch, and says what int8 costs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..checkpoints.metadata import dataset_meta
from ..common import console
from ..common.errors import CONFIG_ERRORS, InputError, library_errors
from ..common.files import atomic_write, check_not_an_input, check_output_path
from ..configuration.dummy_data import input_channels
from ..configuration.validation import check_split
from ..datasets.images import images_under
from ..deploy import require_onnx
from ..deploy.agreement import TOLERANCE, agreement, raw_difference
from ..deploy.backend import OnnxBackend
from ..deploy.graphs import GRAPHS
from ..deploy.int8 import quantize
from ..deploy.metadata import Metadata
from ..deploy.openvino import OpenVINOSession, import_openvino
from ..deploy.preprocessing import describe_pipeline
from ..deploy.runtime import Session, runtime_errors, to_onnx, without_raw
from ..deploy.scoring import score_backend
from ..inference.drawing import make_palette
from ..inference.loading import ModelSource, open_model
from ..inference.optimize import optimize_for_inference
from ..inference.pipeline import ImagePipeline
from ..tasks import DETECTION
from .load import isolated

#: Of the calibration folder, every third image is held out, and this many are used at most.
MIN_IMAGES, MAX_IMAGES = 3, 192
#: An int8 model that keeps less of fp32's score, or else of its answers, has failed.
MIN_KEPT = 0.5


@dataclass
class ExportReport:
    path: Path
    #: Whether the weights come from a checkpoint, or are random.
    trained: bool
    #: Its first entry is None where the batch size is free.
    input_shape: tuple[int | None, ...]
    outputs: tuple[str, ...]
    difference: float
    #: The fraction of int8's answers that are fp32's, and the images that were held out for it.
    agreement: tuple[float, int] | None = None
    #: The test set's scores, for 'fp32' and 'int8'.
    scores: dict[str, dict[str, float]] = field(default_factory=dict)


@isolated()
def export(
    model: ModelSource,
    out: str | Path,
    *,
    size: int | tuple[int, int] | None = None,
    batch_size: int = 1,
    dynamic_batch: bool = False,
    nms: bool = True,
    int8: str | Path | None = None,
    force: bool = False,
    score: bool = False,
    data_root: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> ExportReport:
    """Write ``out`` whole or not at all: ONNX, or for a name in ``.xml`` OpenVINO's two files.

    ``int8`` is a folder of images to calibrate on, and ``force`` writes that model even if it has
    lost most of its accuracy. Without ``nms``, a detector gives a fixed number of candidates.
    """
    require_onnx()
    if batch_size < 1 or (dynamic_batch and batch_size > 1):
        raise InputError('Give a --batch-size of at least 1, or --dynamic-batch in its place.')
    if data_root and not score:
        raise InputError('--data-root is for --score. Add that, or leave it out.')
    out = check_output_path(Path(out), ('.onnx', '.xml'), overwrite)
    if for_openvino := out.suffix == '.xml':
        check_output_path(out.with_suffix('.bin'), ('.bin',), overwrite)
        import_openvino()
    paths = _calibration_images(Path(int8)) if int8 else []
    trained = open_model(model, cfg_options=cfg_options, data_root=data_root, allow_untrained=True)
    check_not_an_input([out, out.with_suffix('.bin')] if for_openvino else [out], [trained.source])
    if score:
        trained.require_test_set()
        check_split(trained.cfg, 'test')
    with trained.damage_errors():
        task, network, pipeline = trained.task, trained.build(), ImagePipeline(trained.cfg)
    if not nms and task is not DETECTION:
        raise InputError(f'--no-nms is for detectors, and this model is for {task.name}.')
    size = (size, size) if isinstance(size, int) else size or pipeline.input_size(network)
    # PyTorch's exporter takes a batch of one for a fixed one.
    shape = (2 if dynamic_batch else batch_size, input_channels(network), *size)
    noise = 255 * torch.rand(shape, generator=torch.Generator().manual_seed(0))
    with library_errors(f'The model does not run at {size[0]}×{size[1]}', 'Choose another --size.'):
        with console.silence():
            graph = GRAPHS[task](network, size)
        with torch.no_grad():
            expected = graph(noise)[-1]
    optimize_for_inference(network)
    exported = to_onnx(graph, noise, nms, dynamic_batch)
    checked = slice(1 if dynamic_batch else None)
    session = OpenVINOSession(exported) if for_openvino else Session(exported)
    difference = _checked(session(noise[checked])[-1], expected[checked])
    files = {'fp32': without_raw(exported)}
    outputs = tuple(each.name for each in files['fp32'].graph.output)
    declared = (None if dynamic_batch else batch_size, *shape[1:])
    report = ExportReport(out, bool(trained.source), declared, outputs, difference)

    meta, preprocessing = (
        dataset_meta(trained.checkpoint),
        describe_pipeline(pipeline, network, task, size),
    )
    classes = list(map(str, meta.get('classes') or ()))
    palette = make_palette(len(classes), meta.get('palette'))
    metadata = Metadata(
        task, classes, palette, preprocessing, graph.nms, pipeline.reader.pixel_range
    )
    if paths:
        files['int8'], report.agreement = _quantized(files['fp32'], metadata, paths, batch_size)
    for name, each in files.items() if score else ():
        report.scores[name] = score_backend(OnnxBackend(Session(each), metadata), trained, network)
    if paths and not force:
        _check_int8(report, task.metric)
    *_, result = files.values()
    metadata.write(result)
    if for_openvino:
        OpenVINOSession(result).save(out)
    else:
        with atomic_write(out) as partial:
            partial.write_bytes(result.SerializeToString())
    return report


def _quantized(
    model: Any, metadata: Metadata, paths: list[Path], batch_size: int
) -> tuple[Any, tuple[float, int]]:
    """The model in int8, and its agreement with fp32 on so many held-out images."""
    exact, held_out = OnnxBackend(Session(model), metadata), paths[2::3]

    def prepare(path: Path) -> Any:
        return exact.prepare(exact.reader.read(path))

    seen = (torch.from_numpy(prepare(path)[0]) for path in paths if path not in held_out)
    expected = (*CONFIG_ERRORS, *runtime_errors())
    with library_errors('This model cannot be quantised', 'Export it without --int8.', expected):
        quantized = quantize(model, (image.repeat(batch_size, 1, 1, 1) for image in seen))
        rough = OnnxBackend(Session(quantized), metadata)
    pairs = ((exact.run([each])[0], rough.run([each])[0]) for each in map(prepare, held_out))
    return quantized, (agreement(metadata.task, pairs), len(held_out))


def _check_int8(report: ExportReport, metric: str) -> None:
    before, after = (report.scores.get(name, {}).get(metric) for name in ('fp32', 'int8'))
    if before and after is not None:
        kept, loss = after / before, f'{metric} falls from {before:.3f} to {after:.3f}'
    else:
        kept, _ = report.agreement or (1, 0)
        loss = f"only {kept:.0%} of the answers are fp32's"
    if kept < MIN_KEPT:
        raise InputError(
            f'In int8, {loss}, so nothing was written. Calibrate on images like those that the '
            'model was trained on, export without --int8, or pass --force.'
        )


def _checked(found: Tensor, expected: Tensor) -> float:
    difference = raw_difference(found, expected)
    if not difference <= TOLERANCE:
        raise InputError(
            f"The file's outputs differ from PyTorch's by {difference:.2g} of their size, so "
            'nothing was written. Upgrade its runtime and onnxscript, or use a shipped head.'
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
