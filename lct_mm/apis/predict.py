"""Runs a trained model on images and videos, and writes JSON, pictures and labels."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..common.defaults import DEFAULT_SCORE_THR
from ..common.errors import InputError
from ..common.fonts import find_font
from ..common.progress import Progress, no_progress
from ..deploy.runtime_switch import OnnxRuntimeSwitch, can_convert
from ..inference.handlers import PREDICTION_HANDLERS
from ..inference.labels import DATASET_FOLDER, LABEL_WRITERS
from ..inference.loading import ModelSource
from ..inference.result_folder import ResultFolder
from ..inference.results import ClassificationResult, Result
from ..inference.sources import Unreadable, count_images, is_large
from ..inference.threads import map_ahead
from ..inference.writers import PICTURES_FOLDER, RESULTS_FILE, PredictionWriter, common_folder
from .load import load

#: How many results may wait to be written.
MAX_PENDING_WRITES = 8
#: The report lists a classifier's best class for at most this many photos.
MAX_ANSWERS = 10


@dataclass
class PredictReport:
    """Where :func:`predict` wrote its files, and a summary of the run."""

    #: The path of ``predictions.json``.
    results: Path
    #: The folder of pictures, if any were drawn.
    pictures: Path | None
    #: The folder of the labelled dataset, if one was written.
    dataset: Path | None
    #: By label, the class names that no installed font can show. Pictures show the label instead.
    numbered: dict[int, str]
    #: The number of images and video frames that were predicted.
    count: int = 0
    #: A message for each file that could not be read completely.
    errors: list[str] = field(default_factory=list)
    #: A classifier's best class and its score, for the first photos.
    answers: dict[Path | None, tuple[str, float]] = field(default_factory=dict)


def predict(
    model: ModelSource,
    images: str | Path | Sequence[str | Path],
    *,
    out_dir: str | Path = 'predictions',
    pictures: bool = True,
    labels: str | None = None,
    overwrite: bool = False,
    device: str | None = None,
    runtime: str | None = None,
    precision: str | None = None,
    score_thr: float = DEFAULT_SCORE_THR,
    batch_size: int | None = None,
    tile: int | None = None,
    image_size: int | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
    notify: Callable[[str], object] = lambda _: None,
) -> PredictReport:
    """Run a model on images and videos, and write ``predictions.json``, pictures and masks.

    An unreadable file is recorded in the JSON and in the report, and does not stop the run. To get
    the results in memory instead, use :func:`lct_mm.load`.

    Args:
        model: A work directory, a checkpoint, ``[config, checkpoint]`` or an ``.onnx`` file.
        images: An image, a video or a folder to search, or a list of them.
        out_dir: The folder to write into.
        pictures: Whether to draw each prediction on its image.
        labels: ``'coco'`` or ``'yolo'``, to also write a detector's boxes as a dataset.
        overwrite: Replace the results of an earlier run in ``out_dir``.
        device: Such as ``'cpu'`` or ``'cuda:1'``. By default a GPU, if there is one.
        runtime: ``'pytorch'`` or ``'onnx'``. By default, a job on a CPU uses ONNX Runtime if it is
            long enough to make up for converting the model.
        precision: ``'fp32'`` by default. ``'bf16'`` or ``'fp16'`` is faster on some hardware.
        score_thr: Keep the detections that score above this.
        batch_size: How many images run at once. By default, what suits the device.
        tile: Cut larger images into overlapping squares of this side.
        image_size: The side of the model's input, in place of the trained one.
        cfg_options: Config settings to override, by their dotted paths.
        progress: Shows progress. It takes an iterable, a title and a total, and yields the items.
        notify: Called with a message before the default ``runtime`` pauses to convert the model.

    Returns:
        A :class:`PredictReport`, with the paths of the ``results``, ``pictures`` and ``dataset``,
        the ``count`` of results, and the ``errors`` of unreadable files.

    Example:
        >>> report = lct_mm.predict('work_dirs/my', 'photos', pictures=False, labels='coco')
        >>> print(report.count, report.results)
    """
    out_dir = Path(out_dir)
    folder = ResultFolder(out_dir, overwrite)
    if labels and labels not in LABEL_WRITERS:
        raise InputError(f'--labels takes {" or ".join(LABEL_WRITERS)}, not {labels!r}.')
    dataset = out_dir / DATASET_FOLDER if labels else None
    if dataset and dataset.exists():
        raise InputError(
            f'{dataset} exists, and its labels may have been corrected since. Move it, or '
            'choose another --out-dir.'
        )
    predictor = load(
        model,
        device,
        runtime=runtime or 'pytorch',
        precision=precision,
        score_thr=score_thr,
        batch_size=batch_size,
        tile=tile,
        image_size=image_size,
        cfg_options=cfg_options,
    )
    handler = PREDICTION_HANDLERS[predictor.backend.task]
    if labels and not handler.predicts_boxes:
        raise InputError(f'--labels is for detectors, and this model is for {predictor.task}.')
    if not images:
        raise InputError('No image is given. Name files or folders after the model.')
    inputs = [images] if isinstance(images, str | Path) else images
    files = folder.find_inputs([Path(path) for path in inputs])
    folder.clear(files, pictures, masks=handler.predicts_mask)
    count = count_images(files)
    if runtime is None and can_convert(predictor.backend):
        OnnxRuntimeSwitch(predictor.backend, count, notify)
    root = common_folder(files)
    classes = predictor.classes
    report = PredictReport(out_dir / RESULTS_FILE, pictures=None, dataset=dataset, numbered={})
    if pictures:
        report.pictures = out_dir / PICTURES_FOLDER
        report.numbered = {label: name for label, name in enumerate(classes) if not find_font(name)}

    with ExitStack() as stack:
        writer = stack.enter_context(PredictionWriter(out_dir, root, classes, pictures))
        label_writer = None
        if labels and dataset:
            label_writer = LABEL_WRITERS[labels](dataset, root, classes)
            stack.callback(label_writer.close)

        def write(outcome: Result | Unreadable) -> None:
            """Save one result, or one file's error, and add it to the report."""
            writer.write(outcome)
            if isinstance(outcome, Unreadable):
                report.errors.append(str(outcome.error))
                return
            if label_writer:
                label_writer.write(outcome)
            is_photo = outcome.frame is None
            has_room = len(report.answers) < MAX_ANSWERS
            if isinstance(outcome, ClassificationResult) and is_photo and has_room:
                label = int(outcome.scores.argmax())
                report.answers[outcome.path] = outcome.classes[label], float(outcome.scores[label])
            report.count += 1

        outcomes = stack.enter_context(closing(predictor.outcomes(files)))
        written = stack.enter_context(
            closing(map_ahead(write, outcomes, MAX_PENDING_WRITES, is_large=is_large))
        )
        for _ in progress(written, 'Predicting', count):
            pass
    return report
