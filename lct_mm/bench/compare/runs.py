"""The trainings of a comparison: each in a folder of its own, run once, scored once."""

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
from ...common.config_tree import sources
from ...common.errors import InputError
from ...common.files import atomic_write
from ...configuration.options import OPTIONS_KEY
from ...configuration.saved import find_saved_config, read_work_dir
from ...configuration.stated_settings import AS_WRITTEN
from ...engine.hooks.curves import read_curves
from ...engine.launch import evaluation_runner, training_runner
from ...tasks import get_task

FORMAT_VERSION = 1
RESULT = 'result.json'
#: Holds the digest of the data that a run has been trained on.
TRAINING_DATA = 'training_data.txt'

#: What does not change a model's recipe, or how a dataset is read and scored.
BOOKKEEPING = (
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
IMMATERIAL = ('_scope_', 'backend_args', 'meta_keys', 'palette', 'split_file')


@dataclass(frozen=True)
class TrainingRun:
    name: str
    cfg: Config
    #: Where the comparison keeps its files. A finished run of the user's own lies elsewhere.
    folder: Path
    #: The shipped config that this is, unchanged.
    shipped: str | None = None
    #: The digests of its training set and its test set, as they are now.
    data: tuple[str, ...] = ('', '')

    @property
    def work_dir(self) -> Path:
        return Path(self.cfg.work_dir)

    @property
    def recipe(self) -> str:
        """The same for runs that differ only in their seed."""
        settings = {**AS_WRITTEN, **self.cfg.to_dict()}
        return digest({k: v for k, v in settings.items() if k not in BOOKKEEPING})

    @property
    def protocol(self) -> str:
        """The same for runs that learn from the same data and are scored in the same way."""
        cfg = self.cfg.to_dict()
        learned = [
            {**each, 'pipeline': None} for each in sources(cfg['train_dataloader']['dataset'])
        ]
        return digest(
            [learned, cfg['test_dataloader']['dataset'], cfg['test_evaluator'], self.data]
        )


@dataclass
class Result:
    checkpoint: str
    #: The checkpoint's size and time, and the protocol, by which a stale result is known.
    stamp: list
    seed: int | None
    steps: int
    scores: dict[str, float]
    #: [step, value] pairs: the loss by iteration, and the score by epoch or iteration.
    losses: list
    validations: list
    #: The bootstrap's, of the main metric. Results from before 0.2.0 have none.
    deviations: list[float] | None = None


def finished_run(folder: Path, out_dir: Path) -> TrainingRun:
    """A run that `lct-mm train` has finished."""
    run = read_work_dir(folder) if find_saved_config(folder) else None
    if not run or not run[1].final():
        raise InputError(f'{folder} holds no finished run. Finish it with `lct-mm train --resume`.')
    own = out_dir / f'{folder.resolve().name}-{digest(str(folder.resolve()))[:6]}'
    return TrainingRun(folder.resolve().name, run[0], own)


def check_folder(training: TrainingRun) -> None:
    """Refuse to take the checkpoints of another recipe, or of other data, for this one's."""
    if not find_saved_config(training.work_dir):
        return
    cfg, checkpoints = read_work_dir(training.work_dir)
    if not checkpoints.is_empty() and replace(training, cfg=cfg).recipe != training.recipe:
        raise InputError(
            f'{training.folder} holds a run with other settings. Choose another --out-dir.'
        )
    learned = training.folder / TRAINING_DATA
    now = training.data[0]
    if now and not checkpoints.is_empty() and learned.exists() and learned.read_text() != now:
        raise InputError(
            f'{training.folder} is stale: the training data has changed since it was run. '
            'Choose another --out-dir.'
        )


def complete(training: TrainingRun, device: str | None = None) -> Result:
    """Train or resume if need be, and score the last checkpoint unless that has been done."""
    newest = CheckpointFolder.from_config(training.cfg, training.work_dir).final()
    if training.data[0]:
        with atomic_write(training.folder / TRAINING_DATA) as partial:
            partial.write_text(training.data[0])
    if newest is None:
        runner = training_runner(training.cfg, resume='auto', device=device)
        runner.train()
        newest = runner.last_checkpoint
    if newest is None:
        raise InputError('The config saves no checkpoint. Give it default_hooks.checkpoint.')
    stamp = [newest.stat().st_size, newest.stat().st_mtime_ns, training.protocol]
    if (saved := training.folder / RESULT).exists():
        content = json.loads(saved.read_text())
        if content.pop('format_version') == FORMAT_VERSION and content['stamp'] == stamp:
            return Result(**{**content, 'checkpoint': str(newest)})

    cfg, meta = copy.deepcopy(training.cfg), read_checkpoint(newest)['meta']
    cfg.work_dir = str(training.folder / 'test')
    runner = evaluation_runner(cfg, newest, device=device)
    runner.register_hook(analysis := AnalysisHook(get_task(cfg)))
    runner.test()
    scores = {name: float(value) for name, value in runner.scores('test').items()}
    curves = read_curves(training.work_dir, 'loss', get_task(cfg).metric)
    result = Result(str(newest), stamp, meta.get('seed'), meta['iter'], scores, *curves)
    if (moves := analysis.deviations(scores).get(get_task(cfg).metric)) is not None:
        result.deviations = moves.tolist()
    with atomic_write(saved) as partial:
        partial.write_text(json.dumps(dict(asdict(result), format_version=FORMAT_VERSION)))
    return result


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(_material(value), default=repr).encode()).hexdigest()


def _material(node: Any) -> Any:
    if isinstance(node, Mapping):
        items = ((str(k), v) for k, v in node.items() if k not in IMMATERIAL and v is not None)
        return {
            key: str(Path(value).resolve()) if key == 'data_root' else _material(value)
            for key, value in sorted(items, key=lambda item: item[0])
        }
    return [_material(each) for each in node] if isinstance(node, list | tuple) else node
