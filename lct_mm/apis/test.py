"""Scores a trained model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..configuration.scored_split import choose_split
from ..engine.acceleration import set_inference_precision
from ..engine.launch import evaluation_runner
from ..inference.loading import ModelSource, open_model
from ..inference.outputs import OutputHook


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
) -> dict[str, float]:
    """The scores on the model's test set. ``out`` gets the predictions, ``show_dir`` pictures."""
    trained = open_model(model, cfg_options=cfg_options, data_root=data_root, image_size=image_size)
    trained.require_test_set()
    cfg = trained.cfg
    choose_split(cfg, split, is_other_folder=data_root is not None)
    cfg.work_dir = str(work_dir or cfg.work_dir)
    outputs = OutputHook(trained.task, *(Path(each) if each else None for each in (out, show_dir)))
    runner = evaluation_runner(cfg, str(trained.source), launcher, device)
    half = 'bf16' if runner.device == 'cpu' else 'fp16'
    set_inference_precision(runner.bare_model, precision or (half if amp else 'fp32'))
    if out or show_dir:
        runner.register_hook(outputs)
    runner.test()
    return runner.scores('test')
