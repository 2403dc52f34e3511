"""Runs a trained model on image files, and writes pictures and JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..defaults import DEFAULT_SCORE_THR
from ..errors import InputError
from ..inference.loading import ModelSource, open_model
from ..inference.predictor import MASKS, PICTURES, RESULTS, Predictor, find_images
from ..progress import Progress, no_progress


@dataclass(frozen=True)
class PredictReport:
    results: Path
    pictures: Path
    #: How many images were predicted, and why each of the others could not be.
    count: int
    errors: list[str]


def predict(
    model: ModelSource,
    images: Sequence[str | Path],
    *,
    out_dir: str | Path = 'predictions',
    score_thr: float = DEFAULT_SCORE_THR,
    device: str | None = None,
    image_size: int | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> PredictReport:
    if not 0 <= score_thr <= 1:
        raise InputError(f'--score-thr must be between 0 and 1, not {score_thr}.')
    out_dir = Path(out_dir)
    results, *folders = (out_dir / name for name in (RESULTS, PICTURES, MASKS))
    if not overwrite and (taken := next(filter(Path.exists, (results, *folders)), None)):
        raise InputError(f'{taken} exists. Choose another --out-dir, or pass --overwrite.')
    trained = open_model(model, cfg_options=cfg_options, image_size=image_size)
    if not images:
        raise InputError('No image is given. Name files or folders after the model.')
    paths = find_images([Path(each) for each in images], out_dir)
    predictor = Predictor(trained, device, score_thr)
    records = list(progress(predictor.run(paths, out_dir), 'Predicting', len(paths)))
    errors = [record['error'] for record in records if 'error' in record]
    return PredictReport(results, folders[0], len(records) - len(errors), errors)
