"""Scores a trained model, and explains the score."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..analysis.hook import AnalysisHook
from ..analysis.report import write_report
from ..checkpoints.io import reading_once
from ..checkpoints.metadata import read_metadata
from ..common import console
from ..common.config_tree import sources
from ..common.errors import InputError
from ..common.progress import Progress, no_progress
from ..configuration.scored_split import choose_split
from ..datasets.custom.dataset import to_request
from ..datasets.custom.flags import parse_flags
from ..datasets.custom.other_folder import read_for_test
from ..datasets.custom.split_record import SplitRecord
from ..engine.acceleration import set_inference_precision
from ..engine.launch import evaluation_runner
from ..inference.loading import ModelSource, TrainedModel, open_model
from ..inference.outputs import OutputHook


@dataclass(frozen=True)
class TestResult:
    scores: dict[str, float]
    #: The page that explains the scores. Without one, the rest is empty.
    report: Path | None = None
    #: For each headline score, the ends of its 95% interval.
    intervals: dict[str, list[float]] = field(default_factory=dict)
    per_class: list[dict[str, Any]] = field(default_factory=list, repr=False)
    #: The ``score`` threshold with the best ``f1``, with its ``precision`` and ``recall``.
    best_threshold: dict[str, float] | None = None


@reading_once()
def test(
    model: ModelSource,
    *,
    data_root: str | Path | None = None,
    split: str | None = None,
    work_dir: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    image_size: int | None = None,
    out: str | Path | None = None,
    show_dir: str | Path | None = None,
    amp: bool | None = None,
    precision: str | None = None,
    device: str | None = None,
    launcher: str = 'none',
    report: bool = True,
    verbose: bool = False,
    progress: Progress = no_progress,
    **dataset_flags: Any,
) -> TestResult:
    """Return the scores on the model's test set.

    ``out`` gets the predictions, and ``show_dir`` pictures. ``dataset_flags`` are those of ``new``
    that say how to read ``data_root``, such as ``format`` and ``skip``.
    """
    with nullcontext() if verbose else console.quiet():
        trained = open_model(
            model, cfg_options=cfg_options, data_root=data_root, image_size=image_size
        )
    trained.require_test_set()
    cfg = trained.cfg
    choose_split(cfg, split)
    _read_other_folder(trained, data_root, split, dataset_flags, progress)
    cfg.work_dir = str(work_dir or cfg.work_dir)
    outputs = OutputHook(trained.task, *(Path(each) if each else None for each in (out, show_dir)))
    analysis = AnalysisHook(trained.task)
    with nullcontext() if verbose else console.quiet(), trained.damage_errors():
        runner = evaluation_runner(cfg, str(trained.source), launcher, device)
        half = 'bf16' if runner.device == 'cpu' else 'fp16'
        set_inference_precision(runner.bare_model, precision or (half if amp else 'fp32'))
        if out or show_dir:
            runner.register_hook(outputs)
        if report:
            runner.register_hook(analysis)
        runner.test()
    scores = runner.scores('test')
    if not analysis.records:
        return TestResult(scores)
    written = write_report(analysis, scores, str(trained.source), Path(runner.log_dir))
    shown = {key: written.figures[key] for key in ('intervals', 'per_class', 'best_threshold')}
    return TestResult(scores, written.page, **shown)


def _read_other_folder(
    trained: TrainedModel,
    data_root: str | Path | None,
    split: str | None,
    flags: dict[str, Any],
    progress: Progress,
) -> None:
    """Give the dataset of a config from ``new`` the manifest of the folder that is to be scored."""
    loader = trained.cfg.get('test_dataloader')
    dataset = next(sources(loader['dataset'])) if loader else {}
    given = parse_flags(Path(dataset.get('data_root') or ''), trained.task, **flags)
    if dataset.get('type') != 'LcTDataset' and given:
        raise InputError(
            'The flags for reading a dataset are for a config that `lct-mm new` wrote.'
        )
    if dataset.get('type') != 'LcTDataset' or not (data_root or given):
        return
    request, record_path = to_request(dataset)
    trained_on = (
        read_metadata(trained.checkpoint, str(trained.source)).get('trained_on', '').split()
    )
    record = SplitRecord.read(record_path)
    if manifest := read_for_test(request, record, trained_on, given, split, progress):
        dataset.update(manifest=manifest, split='test')
        dataset['skip_faulty'] = given.get('skip_faulty') or request.options.skip_faulty
