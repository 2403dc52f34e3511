"""Scores a trained model, and explains the score."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import console
from ..analysis.hook import AnalysisHook
from ..analysis.report import write_report
from ..checkpoints.io import reading_once
from ..configuration.scored_split import choose_split
from ..engine.acceleration import set_inference_precision
from ..engine.launch import evaluation_runner
from ..inference.loading import ModelSource, open_model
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
) -> TestResult:
    """The scores on the model's test set. ``out`` gets the predictions, ``show_dir`` pictures."""
    with nullcontext() if verbose else console.quiet():
        trained = open_model(
            model, cfg_options=cfg_options, data_root=data_root, image_size=image_size
        )
    trained.require_test_set()
    cfg = trained.cfg
    choose_split(cfg, split, is_other_folder=data_root is not None)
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
