"""Runs a trained model on images and videos, and writes JSON, pictures and labels."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..common.errors import InputError
from ..common.fonts import find_font
from ..common.progress import Progress, no_progress
from ..deploy.converted import OnnxRuntimeSwitch, can_convert
from ..inference.labels import DATASET, LABEL_WRITERS
from ..inference.loading import ModelSource
from ..inference.result_folder import ResultFolder
from ..inference.results import ClassificationResult, Result
from ..inference.sources import Unreadable, count_images, is_large
from ..inference.threads import map_ahead
from ..inference.writers import PICTURES, RESULTS, PredictionWriter, common_folder
from ..tasks import DETECTION, SEGMENTATION
from .load import load

#: How many results may wait to be written.
BACKLOG = 8
#: For how many photos the report names a classifier's answer.
MAX_ANSWERS = 10


@dataclass
class PredictReport:
    results: Path
    pictures: Path | None
    dataset: Path | None
    #: The classes that the pictures show by number, for want of a font.
    numbered: dict[int, str]
    #: How many images and frames were predicted, and why each other file could not be.
    count: int = 0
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
    runtime: str | None = None,
    progress: Progress = no_progress,
    notify: Callable[[str], object] = lambda _: None,
    **options: Any,
) -> PredictReport:
    """``labels`` is ``'coco'`` or ``'yolo'``, for a dataset. ``options`` are :func:`load`'s.

    Without a ``runtime``, ONNX Runtime is used where the job is long enough to repay a conversion.
    ``notify`` gets a sentence before that pause.
    """
    out_dir = Path(out_dir)
    folder = ResultFolder(out_dir, overwrite)
    if labels and labels not in LABEL_WRITERS:
        raise InputError(f'--labels takes {" or ".join(LABEL_WRITERS)}, not {labels!r}.')
    dataset = out_dir / DATASET if labels else None
    if dataset and dataset.exists():
        raise InputError(
            f'{dataset} exists, and its labels may have been corrected since. Move it, or '
            'choose another --out-dir.'
        )
    predictor = load(model, runtime=runtime or 'pytorch', **options)
    if labels and predictor.backend.task is not DETECTION:
        raise InputError(f'--labels is for detectors, and this model is for {predictor.task}.')
    if not images:
        raise InputError('No image is given. Name files or folders after the model.')
    inputs = [Path(each) for each in ([images] if isinstance(images, str | Path) else images)]
    files = folder.find_inputs(inputs)
    folder.clear(files, pictures, masks=predictor.backend.task is SEGMENTATION)
    count = count_images(files)
    if runtime is None and can_convert(predictor.backend):
        OnnxRuntimeSwitch(predictor.backend, count, notify)
    root, classes = common_folder(files), predictor.classes
    numbered = {n: name for n, name in enumerate(classes) if pictures and not find_font(name)}
    drawn = out_dir / PICTURES if pictures else None
    report = PredictReport(out_dir / RESULTS, drawn, dataset, numbered)

    with ExitStack() as stack:
        writer = stack.enter_context(PredictionWriter(out_dir, root, classes, pictures))
        labeller = LABEL_WRITERS[labels](dataset, root, classes) if labels and dataset else None
        if labeller:
            stack.callback(labeller.close)

        def write(outcome: Result | Unreadable) -> None:
            writer.write(outcome)
            if isinstance(outcome, Unreadable):
                report.errors.append(str(outcome.error))
                return
            if labeller:
                labeller.write(outcome)
            is_named = isinstance(outcome, ClassificationResult) and outcome.frame is None
            if is_named and len(report.answers) < MAX_ANSWERS:
                label = int(outcome.scores.argmax())
                report.answers[outcome.path] = outcome.classes[label], float(outcome.scores[label])
            report.count += 1

        outcomes = stack.enter_context(closing(predictor.outcomes(files)))
        written = stack.enter_context(
            closing(map_ahead(write, outcomes, BACKLOG, is_large=is_large))
        )
        for _ in progress(written, 'Predicting', count):
            pass
    return report
