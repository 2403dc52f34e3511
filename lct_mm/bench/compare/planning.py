"""Lists the runs of a comparison, and checks them before the first one starts."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...adapt.backbone.swap import swap_backbone
from ...configuration.options import TrainOptions, apply_options
from ...configuration.reading import read_config
from ...configuration.shipped import shipped_configs
from ...configuration.validation import check_split
from ...errors import InputError
from .data_digest import data_digest
from .runs import TrainingRun, check_folder, finished_run


def plan_runs(
    given: Sequence[str],
    backbones: Sequence[str],
    seeds: Sequence[int],
    out_dir: Path,
    options: TrainOptions,
) -> list[TrainingRun]:
    """Every run, checked as far as it can be before the first one starts. Seed by seed."""
    done = [finished_run(Path(each), out_dir) for each in given if Path(each).is_dir()]
    configs = [each for each in given if not Path(each).is_dir()]
    if backbones and len(configs) != 1:
        raise InputError('--backbones go into one config. Give exactly one.')
    if not configs and options.given():
        raise InputError('Finished runs are scored with their own settings. Drop the other flags.')
    models = {}
    for source, backbone in ((each, name) for each in configs for name in backbones or ['']):
        cfg = read_config(source)
        if backbone:
            cfg = swap_backbone(cfg, backbone, keep_optimizer=True).cfg
        editor = apply_options(cfg, options)
        for split in ('train', 'test'):
            check_split(editor.cfg, split)
        path = Path(editor.cfg.filename).resolve()
        if (name := backbone or path.stem) in models:
            raise InputError(f'Two models are called {name}. Give each once, or rename a config.')
        papers = not backbone and shipped_configs().get(path.stem) == path
        models[name] = editor.cfg, path.stem if papers else None
    trainings = []
    for seed in dict.fromkeys(seeds):
        for name, (cfg, shipped) in models.items():
            cfg, folder = copy.deepcopy(cfg), out_dir / name.replace(':', '_') / f'seed_{seed}'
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
