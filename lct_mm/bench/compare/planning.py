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
from ...configuration.split_checks import check_split
from ...configuration.start import apply_learning_rate, apply_weights, choose_start
from .data_digest import data_digest
from .runs import TrainingRun, check_folder, finished_run


def plan_runs(
    models_given: Sequence[str],
    backbones: Sequence[str],
    seeds: Sequence[int],
    out_dir: Path,
    options: TrainOptions,
    pretrained: bool = False,
    tune: Callable[[str, Config, Path], Config] | None = None,
) -> list[TrainingRun]:
    """Return every run of a comparison, checked as far as is possible before training starts.

    Args:
        models_given: Configs, and work directories of finished runs.
        backbones: Backbones to put into the one config, in turn. If empty, configs keep their own.
        seeds: Each model is trained once with each of these seeds.
        out_dir: The comparison's folder.
        options: The flags that apply to every run.
        pretrained: Whether to start from public weights, and not from scratch.
        tune: Gets each model's name, config and folder, and returns the config to train.

    Returns:
        The finished runs, and then the runs to train, seed by seed.
    """
    finished = [finished_run(Path(path), out_dir) for path in models_given if Path(path).is_dir()]
    configs = [path for path in models_given if not Path(path).is_dir()]
    if backbones and len(configs) != 1:
        raise InputError('--backbones are put into a single config. Give exactly one config.')
    if not configs and (options.given() or pretrained or tune):
        raise InputError('Finished runs are scored with their own settings. Drop the other flags.')
    models = {}
    for source, backbone in product(configs, [*backbones] if backbones else [None]):
        editor = apply_options(
            _with_backbone_and_weights(read_config(source), backbone, pretrained), options
        )
        for split in ('train', 'test'):
            check_split(editor.cfg, split)
        path = Path(editor.cfg.filename).resolve()
        if (name := backbone or path.stem) in models:
            raise InputError(f'Two models are called {name}. Give each once, or rename a config.')
        is_shipped = not backbone and shipped_configs().get(path.stem) == path
        models[name] = (editor.cfg, path.stem if is_shipped else None)
    folders = {name: out_dir / name.replace(':', '_') for name in models}
    if tune:
        models = {name: (tune(name, cfg, folders[name]), None) for name, (cfg, _) in models.items()}
    trainings = []
    for seed in dict.fromkeys(seeds):
        for name, (cfg, shipped) in models.items():
            folder = folders[name] / f'seed_{seed}'
            seeded_cfg = copy.deepcopy(cfg)
            seeded_cfg.merge_from_dict({'work_dir': str(folder), 'randomness.seed': seed})
            trainings.append(TrainingRun(name, seeded_cfg, folder, shipped))
    digests: dict[str, tuple[str, ...]] = {}
    runs = [_with_data_digests(run, digests) for run in finished + trainings]
    for run in runs:
        check_folder(run)
    return runs


def _with_data_digests(run: TrainingRun, digests: dict[str, tuple[str, ...]]) -> TrainingRun:
    """Return the run with the digests of its training and test sets filled in.

    ``digests`` is a cache, so that datasets that several runs share are read once.
    """
    key = repr([run.cfg[f'{split}_dataloader']['dataset'] for split in ('train', 'test')])
    if key not in digests:
        digests[key] = tuple(data_digest(run.cfg, split) for split in ('train', 'test'))
    return replace(run, data=digests[key])


def _with_backbone_and_weights(cfg: Config, backbone: str | None, pretrained: bool) -> Config:
    """Return the config with the backbone, and the comparison's starting weights and learning rate.

    Without a ``backbone``, the config keeps its own.
    """
    start = choose_start(cfg, 'compare', pretrained=pretrained, backbone=backbone)
    if start.weights:
        read_checkpoint(start.weights)  # A failed download should stop the comparison at once.
    if backbone:
        cfg = swap_backbone(
            cfg, backbone, start.weights, keep_optimizer=True, from_scratch=not start.weights
        ).cfg
    editor = ConfigEditor(cfg)
    apply_weights(editor, start)
    apply_learning_rate(editor, start)
    if backbone:
        unfreeze(editor, ('model', 'backbone'), 'a stage means another thing in each backbone')
    return editor.cfg
