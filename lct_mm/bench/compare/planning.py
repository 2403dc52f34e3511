"""Lists the runs of a comparison, and checks them before the first one starts."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmengine import Config

from ...adapt.backbone.swap import swap_backbone
from ...backbone_names import DEFAULT_WEIGHTS
from ...checkpoints.io import is_weights_name, read_checkpoint
from ...configuration.options import TrainOptions, apply_options
from ...configuration.pretrained import default_weights, starting_weights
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
    pretrained: bool = False,
) -> list[TrainingRun]:
    """Every run, checked as far as it can be before the first one starts. Seed by seed."""
    done = [finished_run(Path(each), out_dir) for each in given if Path(each).is_dir()]
    configs = [each for each in given if not Path(each).is_dir()]
    if backbones and len(configs) != 1:
        raise InputError('--backbones go into one config. Give exactly one.')
    if not configs and (options.given() or pretrained):
        raise InputError('Finished runs are scored with their own settings. Drop the other flags.')
    models = {}
    for source, backbone in ((each, name) for each in configs for name in backbones or ['']):
        cfg = read_config(source)
        if backbone:
            cfg = swap_backbone(cfg, backbone, keep_optimizer=True, from_scratch=True).cfg
        editor = apply_options(cfg, _with_start(options, cfg, backbone, pretrained))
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


def _with_start(
    options: TrainOptions, cfg: Config, backbone: str, pretrained: bool
) -> TrainOptions:
    """All start from public weights, or none does. A config's own checkpoint stays."""
    if not pretrained:
        by_name = is_weights_name(starting_weights(cfg))
        return replace(options, from_scratch=True) if by_name else options
    weights = DEFAULT_WEIGHTS.get(backbone) or default_weights(cfg.model.get('backbone'))
    if weights is None:
        raise InputError(
            f'We know no public weights for {backbone or cfg.filename}. Leave it out, or drop '
            '--pretrained.'
        )
    read_checkpoint(weights)  # a download must not fail hours from now
    return replace(options, pretrained=weights)
