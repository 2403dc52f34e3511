"""Exports a model, checks the file against PyTorch, and measures the accuracy lost to int8."""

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
from ..configuration.split_checks import check_split
from ..datasets.images import images_under
from ..deploy import require_onnx
from ..deploy.agreement import TOLERANCE, raw_difference
from ..deploy.backend import OnnxBackend
from ..deploy.graphs import GRAPHS
from ..deploy.handlers import EXPORT_HANDLERS
from ..deploy.int8 import quantize
from ..deploy.metadata import Metadata
from ..deploy.openvino import OpenVINOSession, import_openvino
from ..deploy.pipeline_description import describe_pipeline
from ..deploy.runtime import OnnxSession, runtime_errors, to_onnx, without_raw_output
from ..deploy.scoring import score_backend
from ..inference.drawing import make_palette
from ..inference.loading import ModelSource, open_model
from ..inference.optimize import optimize_for_inference
from ..inference.pipeline import ImagePipeline
from .load import isolated

#: Every third calibration image is held out for judging int8, so a folder needs this many.
MIN_CALIBRATION_IMAGES = 3
#: At most this many images of the folder are used, including the held-out ones.
MAX_CALIBRATION_IMAGES = 192
#: int8 has failed if it keeps a smaller fraction of fp32's score or, without one, its predictions.
MIN_INT8_ACCURACY_KEPT = 0.5


@dataclass
class ExportReport:
    """What :func:`export` wrote, and how it compares with the PyTorch model."""

    path: Path
    #: True if the weights come from a checkpoint, and False if they are random.
    trained: bool
    #: (batch, channels, height, width). The batch is None if it is dynamic.
    input_shape: tuple[int | None, ...]
    #: The names of the file's outputs.
    outputs: tuple[str, ...]
    #: The largest difference from PyTorch's raw output in fp32, relative to its largest value.
    difference: float
    #: With int8, how far its predictions agree with fp32's (0 to 1, or NaN if there are none), and
    #: the number of held-out images on which that was measured.
    agreement: tuple[float, int] | None = None
    #: With ``score``, the test set's scores for ``'fp32'`` and, if it was made, ``'int8'``.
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
    """Export a classifier, one-stage detector or segmenter, and check the file against PyTorch.

    The file takes RGB pixels from 0 to 255. It is written completely or not at all.

    Args:
        model: A work directory, a checkpoint or ``[config, checkpoint]``. A config alone is
            exported with random weights.
        out: The ``.onnx`` file to write, or OpenVINO's ``.xml`` file, which gets a ``.bin``
            beside it.
        size: The input's side, or its height and width. By default, the size that the test
            pipeline gives a 4:3 photo.
        batch_size: The file's fixed batch size.
        dynamic_batch: Let the file take any batch size.
        nms: If False, a detector gives a fixed number of candidate boxes, without NMS.
        int8: Quantise to int8, calibrating on the images in this folder.
        force: Write the int8 model even if it has lost most of its accuracy.
        score: Score the exported model on the config's test set.
        data_root: The dataset's folder for ``score``, in place of the config's.
        cfg_options: Config settings to override, by their dotted paths.
        overwrite: Replace ``out`` if it exists.

    Returns:
        An :class:`ExportReport`, with the file's ``input_shape`` and ``outputs``, its
        ``difference`` from PyTorch, and any ``agreement`` and ``scores``.

    Raises:
        InputError: If the model cannot be exported, the file's outputs differ from PyTorch's, or
            int8 loses more than half of the accuracy.

    Example:
        >>> lct_mm.export('work_dirs/my', 'model.onnx', dynamic_batch=True)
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
    calibration_images = _calibration_images(Path(int8)) if int8 else []
    trained = open_model(model, cfg_options=cfg_options, data_root=data_root, allow_untrained=True)
    check_not_an_input([out, out.with_suffix('.bin')] if for_openvino else [out], [trained.source])
    if score:
        trained.require_test_set()
        check_split(trained.cfg, 'test')
    with trained.damage_errors():
        task = trained.task
        network = trained.build()
        pipeline = ImagePipeline(trained.cfg)
    if not nms and not EXPORT_HANDLERS[task].has_nms:
        raise InputError(f'--no-nms is for detectors, and this model is for {task.name}.')
    size = (size, size) if isinstance(size, int) else size or pipeline.input_size(network)
    # PyTorch's exporter would fix the batch size at 1 if the example had only one image.
    shape = (2 if dynamic_batch else batch_size, input_channels(network), *size)
    noise = 255 * torch.rand(shape, generator=torch.Generator().manual_seed(0))
    with library_errors(f'The model does not run at {size[0]}×{size[1]}', 'Choose another --size.'):
        with console.silence():
            graph = GRAPHS[task](network, size)
        with torch.no_grad():
            expected = graph(noise)[-1]
    optimize_for_inference(network)
    exported = to_onnx(graph, noise, nms, dynamic_batch)
    if dynamic_batch:
        # Checking another batch size than the example's shows that the batch is dynamic.
        noise, expected = noise[:1], expected[:1]
    session = OpenVINOSession(exported) if for_openvino else OnnxSession(exported)
    difference = _checked_difference(session(noise)[-1], expected)
    by_precision = {'fp32': without_raw_output(exported)}
    outputs = tuple(output.name for output in by_precision['fp32'].graph.output)
    input_shape = (None if dynamic_batch else batch_size, *shape[1:])
    report = ExportReport(out, bool(trained.source), input_shape, outputs, difference)

    meta = dataset_meta(trained.checkpoint)
    preprocessing = describe_pipeline(pipeline, network, task, size)
    classes = list(map(str, meta.get('classes') or ()))
    palette = make_palette(len(classes), meta.get('palette'))
    metadata = Metadata(
        task, classes, palette, preprocessing, graph.nms, pipeline.reader.pixel_range
    )
    if calibration_images:
        by_precision['int8'], report.agreement = _quantize_and_compare(
            by_precision['fp32'], metadata, calibration_images, batch_size
        )
    if score:
        for precision, onnx_model in by_precision.items():
            backend = OnnxBackend(OnnxSession(onnx_model), metadata)
            report.scores[precision] = score_backend(backend, trained, network)
    if calibration_images and not force:
        _check_int8(report, task.metric)
    result = by_precision['int8' if calibration_images else 'fp32']
    metadata.write(result)
    if for_openvino:
        OpenVINOSession(result).save(out)
    else:
        with atomic_write(out) as partial:
            partial.write_bytes(result.SerializeToString())
    return report


def _quantize_and_compare(
    model: Any, metadata: Metadata, paths: list[Path], batch_size: int
) -> tuple[Any, tuple[float, int]]:
    """Quantise an ONNX model on two thirds of the images, and compare it with fp32 on the rest.

    Returns:
        The int8 model, and a pair: its agreement with fp32, and the number of held-out images.
    """
    fp32 = OnnxBackend(OnnxSession(model), metadata)
    held_out = paths[2::3]

    def prepare(path: Path) -> Any:
        return fp32.prepare(fp32.reader.read(path))

    images = (torch.from_numpy(prepare(path)[0]) for path in paths if path not in held_out)
    errors = (*CONFIG_ERRORS, *runtime_errors())
    with library_errors('This model cannot be quantised', 'Export it without --int8.', errors):
        quantized = quantize(model, (image.repeat(batch_size, 1, 1, 1) for image in images))
        int8 = OnnxBackend(OnnxSession(quantized), metadata)
    pairs = ((fp32.run([image])[0], int8.run([image])[0]) for image in map(prepare, held_out))
    return quantized, (EXPORT_HANDLERS[metadata.task].agreement(pairs), len(held_out))


def _check_int8(report: ExportReport, metric: str) -> None:
    """Raise an ``InputError`` if int8 keeps too little of fp32's ``metric``.

    Without that score, the agreement of the two models' predictions decides.
    """
    before = report.scores.get('fp32', {}).get(metric)
    after = report.scores.get('int8', {}).get(metric)
    if before and after is not None:
        kept = after / before
        loss = f'{metric} falls from {before:.3f} to {after:.3f}'
    else:
        kept, _ = report.agreement or (1, 0)
        loss = f"only {kept:.0%} of the predictions match fp32's"
    if kept < MIN_INT8_ACCURACY_KEPT:
        raise InputError(
            f'In int8, {loss}, so nothing was written. Calibrate on images like those that the '
            'model was trained on, export without --int8, or pass --force.'
        )


def _checked_difference(actual: Tensor, expected: Tensor) -> float:
    """Return the file's relative difference from PyTorch, or raise if it is beyond rounding."""
    difference = raw_difference(actual, expected)
    if not difference <= TOLERANCE:
        raise InputError(
            f"The file's outputs differ from PyTorch's by {difference:.2g} of their size, so "
            'nothing was written. Upgrade its runtime and onnxscript, or use a shipped head.'
        )
    return difference


def _calibration_images(folder: Path) -> list[Path]:
    """Return up to ``MAX_CALIBRATION_IMAGES`` images, spread evenly over a folder's files."""
    paths = images_under(folder)
    if len(paths) < MIN_CALIBRATION_IMAGES:
        raise InputError(
            f'{folder} holds {len(paths)} images. Give --int8 a folder of about '
            f'{MAX_CALIBRATION_IMAGES} that are like those the model will see.'
        )
    return paths[:: math.ceil(len(paths) / MAX_CALIBRATION_IMAGES)]
