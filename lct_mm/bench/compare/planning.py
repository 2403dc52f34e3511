"""Lists the runs of a comparison, and checks them before the first one starts."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from mmengine import Config

from ...adapt.backbone.swap import swap_backbone
from ...checkpoints.io import read_checkpoint
from ...common.errors import InputError
from ...configuration.editor import ConfigEditor
from ...configuration.options import TrainOptions, apply_options
from ...configuration.pretrained import unfreeze
from ...configuration.reading import read_config
from ...configuration.shipped import shipped_configs
from ...configuration.start import apply_learning_rate, apply_weights, choose_start
from ...configuration.validation import check_split
from .data_digest import data_digest
from .runs import TrainingRun, check_folder, finished_run


def plan_runs(
    given: Sequence[str],
    backbones: Sequence[str],
    seeds: Sequence[int],
    out_dir: Path,
    options: TrainOptions,
    pretrained: bool = False,
    tune: Callable[[str, Config, Path], Config] | None = None,
) -> list[TrainingRun]:
    """Return every run, seed by seed, checked as far as it can be before the first one starts.

    ``tune`` gets each model's name, config and folder, and returns the config to train.
    """
    done = [finished_run(Path(each), out_dir) for each in given if Path(each).is_dir()]
    configs = [each for each in given if not Path(each).is_dir()]
    if backbones and len(configs) != 1:
        raise InputError('--backbones go into one config. Give exactly one.')
    if not configs and (options.given() or pretrained or tune):
        raise InputError('Finished runs are scored with their own settings. Drop the other flags.')
    models = {}
    for source, backbone in product(configs, [*backbones] if backbones else [None]):
        editor = apply_options(_with_start(read_config(source), backbone, pretrained), options)
        for split in ('train', 'test'):
            check_split(editor.cfg, split)
        path = Path(editor.cfg.filename).resolve()
        if (name := backbone or path.stem) in models:
            raise InputError(f'Two models are called {name}. Give each once, or rename a config.')
        papers = not backbone and shipped_configs().get(path.stem) == path
        models[name] = editor.cfg, path.stem if papers else None
    folders = {name: out_dir / name.replace(':', '_') for name in models}
    if tune:
        models = {name: (tune(name, cfg, folders[name]), None) for name, (cfg, _) in models.items()}
    trainings = []
    for seed in dict.fromkeys(seeds):
        for name, (cfg, shipped) in models.items():
            cfg, folder = copy.deepcopy(cfg), folders[name] / f'seed_{seed}'
            cfg.merge_from_dict({'work_dir': str(folder), 'randomness.seed': seed})
            trainings.append(TrainingRun(name, cfg, folder, shipped))
    digests: dict[str, tuple[str, ...]] = {}
    runs = [_with_data(each, digests) for each in done + trainings]
    for each in runs:
        check_folder(each)
    return runs


def _with_data(run: TrainingRun, digests: dict[str, tuple[str, ...]]) -> TrainingRun:
    """Runs that share their datasets read them once."""
    key = repr([run.cfg[f'{split}_dataloader']['dataset'] for split in ('train', 'test')])
    if key not in digests:
        digests[key] = tuple(data_digest(run.cfg, split) for split in ('train', 'test'))
    return replace(run, data=digests[key])


def _with_start(cfg: Config, backbone: str | None, pretrained: bool) -> Config:
    """Return the config with the backbone, and with the weights and the rate that all runs get."""
    start = choose_start(cfg, 'compare', pretrained=pretrained, backbone=backbone)
    if start.weights:
        read_checkpoint(start.weights)  # a download must not fail hours from now
    if backbone:
        cfg = swap_backbone(cfg, backbone, start.weights, True, not start.weights).cfg
    editor = ConfigEditor(cfg)
    apply_weights(editor, start)
    apply_learning_rate(editor, start)
    if backbone:
        unfreeze(editor, ('model', 'backbone'), 'a stage means another thing in each backbone')
    return editor.cfg
