"""The training runs of a comparison. Each has its own folder, and is trained and scored once."""

import copy
import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from mmengine import Config

from ...analysis.hook import AnalysisHook
from ...checkpoints.folder import CheckpointFolder
from ...checkpoints.io import read_checkpoint
from ...common.config_tree import leaf_datasets
from ...common.errors import InputError
from ...common.files import atomic_write
from ...configuration.options import OPTIONS_KEY
from ...configuration.saved import find_saved_config, read_work_dir
from ...configuration.stated_settings import LIBRARY_SETTINGS
from ...engine.hooks.curves import read_curves
from ...engine.launch import evaluation_runner, training_runner
from ...tasks import get_task

FORMAT_VERSION = 1
RESULT_FILE = 'result.json'
#: This file holds the digest of the data that a run has been trained on.
TRAINING_DIGEST_FILE = 'training_data.txt'

#: The top-level config keys that are not part of a model's recipe.
NON_RECIPE_KEYS = (
    'randomness',
    'work_dir',
    'resume',
    'launcher',
    'device',
    'visualizer',
    'log_level',
    OPTIONS_KEY,
    'env_cfg',
)
#: The keys, at any depth, that change neither a recipe nor how a dataset is read and scored.
IGNORED_KEYS = ('_scope_', 'backend_args', 'meta_keys', 'palette', 'split_file')


@dataclass(frozen=True)
class TrainingRun:
    """One model with one seed: a run that is to be trained, or that the user has finished."""

    name: str
    cfg: Config
    #: Where the comparison keeps this run's files. It is the work directory too, unless the user
    #: gave a finished run.
    folder: Path
    #: The name of the shipped config, if the run uses one with its own backbone and without tuning.
    shipped: str | None = None
    #: The digests of its training set and its test set, as they are now.
    data: tuple[str, ...] = ('', '')

    @property
    def work_dir(self) -> Path:
        return Path(self.cfg.work_dir)

    @property
    def recipe(self) -> str:
        """Return a digest of the config, which is equal for runs that differ only in seed."""
        settings = {**LIBRARY_SETTINGS, **self.cfg.to_dict()}
        return digest({key: value for key, value in settings.items() if key not in NON_RECIPE_KEYS})

    @property
    def protocol(self) -> str:
        """Return a digest that is equal for runs with the same training data and evaluation."""
        cfg = self.cfg.to_dict()
        training_sets = [
            {**dataset, 'pipeline': None}
            for dataset in leaf_datasets(cfg['train_dataloader']['dataset'])
        ]
        return digest(
            [training_sets, cfg['test_dataloader']['dataset'], cfg['test_evaluator'], self.data]
        )


@dataclass
class RunResult:
    """The test scores and learning curves of one run, as ``result.json`` stores them."""

    checkpoint: str
    #: The checkpoint's size and modification time, and the protocol. If any changes, the result is
    #: stale.
    stamp: list
    seed: int | None
    steps: int
    scores: dict[str, float]
    #: [iteration, training loss] pairs.
    losses: list
    #: [epoch or iteration, validation score] pairs.
    validations: list
    #: How far the main metric moves in each bootstrap resample of the test images. Results from
    #: before version 0.2.0 have none.
    deviations: list[float] | None = None


def finished_run(folder: Path, out_dir: Path) -> TrainingRun:
    """Return the run that ``lct-mm train`` has finished in ``folder``, or raise if there is none.

    The comparison's files for it go into a new folder in ``out_dir``.
    """
    cfg, checkpoints = read_work_dir(folder) if find_saved_config(folder) else (None, None)
    if cfg is None or checkpoints is None or not checkpoints.final():
        raise InputError(f'{folder} holds no finished run. Finish it with `lct-mm train --resume`.')
    resolved = folder.resolve()
    result_folder = out_dir / f'{resolved.name}-{digest(str(resolved))[:6]}'
    return TrainingRun(resolved.name, cfg, result_folder)


def check_folder(training: TrainingRun) -> None:
    """Raise an ``InputError`` if the run already has checkpoints of another recipe or data."""
    if not find_saved_config(training.work_dir):
        return
    cfg, checkpoints = read_work_dir(training.work_dir)
    if checkpoints.is_empty():
        return
    if replace(training, cfg=cfg).recipe != training.recipe:
        raise InputError(
            f'{training.folder} holds a run with other settings. Choose another --out-dir.'
        )
    digest_file = training.folder / TRAINING_DIGEST_FILE
    current_digest = training.data[0]
    if current_digest and digest_file.exists() and digest_file.read_text() != current_digest:
        raise InputError(
            f'{training.folder} is stale: the training data has changed since it was run. '
            'Choose another --out-dir.'
        )


def train_and_score(training: TrainingRun, device: str | None = None) -> RunResult:
    """Train or resume the run unless it has finished, and return its last checkpoint's result.

    The result is saved, and is reused as long as the checkpoint and the protocol stay the same.
    """
    newest = CheckpointFolder.from_config(training.cfg, training.work_dir).final()
    if training.data[0]:
        with atomic_write(training.folder / TRAINING_DIGEST_FILE) as partial:
            partial.write_text(training.data[0])
    if newest is None:
        runner = training_runner(training.cfg, resume='auto', device=device)
        runner.train()
        newest = runner.last_checkpoint
    if newest is None:
        raise InputError('The config saves no checkpoint. Give it default_hooks.checkpoint.')
    stamp = [newest.stat().st_size, newest.stat().st_mtime_ns, training.protocol]
    if (saved := training.folder / RESULT_FILE).exists():
        content = json.loads(saved.read_text())
        if content.pop('format_version') == FORMAT_VERSION and content['stamp'] == stamp:
            return RunResult(**{**content, 'checkpoint': str(newest)})

    meta = read_checkpoint(newest)['meta']
    cfg = copy.deepcopy(training.cfg)
    cfg.work_dir = str(training.folder / 'test')
    runner = evaluation_runner(cfg, newest, device=device)
    analysis = AnalysisHook(get_task(cfg))
    runner.register_hook(analysis)
    runner.test()
    scores = {name: float(value) for name, value in runner.scores('test').items()}
    curves = read_curves(training.work_dir, 'loss', get_task(cfg).metric)
    result = RunResult(str(newest), stamp, meta.get('seed'), meta['iter'], scores, *curves)
    if (deviations := analysis.deviations(scores).get(get_task(cfg).metric)) is not None:
        result.deviations = deviations.tolist()
    with atomic_write(saved) as partial:
        partial.write_text(json.dumps(dict(asdict(result), format_version=FORMAT_VERSION)))
    return result


def digest(value: Any) -> str:
    """Return the SHA-256 of a part of a config, in the form that ``_canonical`` gives it."""
    return hashlib.sha256(json.dumps(_canonical(value), default=repr).encode()).hexdigest()


def _canonical(node: Any) -> Any:
    """Return a copy of a config with sorted keys, absolute data roots, and lists for tuples.

    ``IGNORED_KEYS``, and keys whose value is None, are left out.
    """
    if isinstance(node, Mapping):
        items = (
            (str(key), value)
            for key, value in node.items()
            if key not in IGNORED_KEYS and value is not None
        )
        return {
            key: str(Path(value).resolve()) if key == 'data_root' else _canonical(value)
            for key, value in sorted(items, key=lambda item: item[0])
        }
    return [_canonical(item) for item in node] if isinstance(node, list | tuple) else node
