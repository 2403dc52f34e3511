"""Trains a config, or resumes its run with the options that the run had."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

from mmengine import Config

from ..adapt.backbone.swap import swap_backbone
from ..checkpoints.folder import CheckpointFolder
from ..checkpoints.io import cache_checkpoint_reads, read_checkpoint
from ..checkpoints.metadata import read_metadata
from ..common import console
from ..common.backbone_names import SHIPPED_WEIGHTS
from ..common.config_tree import differences, dotted, walk
from ..common.errors import InputError, abbreviate
from ..common.progress_bar import progress_bar
from ..configuration.batch import process_count
from ..configuration.options import OPTIONS_KEY, TrainOptions, apply_options
from ..configuration.overrides import SETTINGS
from ..configuration.pretrained import starting_weights
from ..configuration.reading import default_work_dir, is_config, read_config
from ..configuration.saved import find_saved_config, read_work_dir
from ..configuration.shipped import shipped_folder
from ..configuration.stated_settings import inherit_settings
from ..engine.hooks.curves import CURVES_FILE, CurvesHook
from ..engine.hooks.progress_bar import show_progress
from ..engine.launch import training_runner
from ..engine.rehearsal import Projection, rehearse
from ..engine.runner import LcTRunner
from ..tasks import get_task

#: Settings that say where and how a run is started, and not what it learns.
LAUNCH_KEYS = ('work_dir', 'resume', 'load_from', 'launcher', OPTIONS_KEY)


@dataclass(frozen=True)
class TrainResult:
    """The files and scores of a finished run."""

    #: The folder with the run's logs and config.
    work_dir: Path
    #: The newest checkpoint that the run saved or resumed from.
    last_checkpoint: Path | None
    #: The metrics of the last validation, by name.
    scores: dict[str, float]
    #: The checkpoint that is used when the work directory is given as a model.
    best_checkpoint: Path | None
    #: The name of the task's main metric.
    metric: str
    #: The best checkpoint's value of that metric.
    best_score: float | None
    #: A picture of the loss and the score over the run.
    curves: Path | None


@cache_checkpoint_reads()
def train(
    config: str | Path,
    *,
    work_dir: str | Path | None = None,
    resume: bool | str | Path | None = None,
    data_root: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    backbone: str | None = None,
    keep_optimizer: bool | None = None,
    pretrained: str | Path | None = None,
    from_scratch: bool | None = None,
    unlabelled: str | Path | Sequence[str | Path] | None = None,
    teacher: str | Path | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    auto_scale_lr: bool | None = None,
    image_size: int | None = None,
    precision: str | None = None,
    amp: bool | None = None,
    compile: bool | None = None,
    tensorboard: bool | None = None,
    launcher: str = 'none',
    device: str | None = None,
    dry_run: bool = False,
    verbose: bool = False,
) -> TrainResult | Projection:
    """Train a model, as ``lct-mm train`` does. An option that is None leaves the config as it is.

    Args:
        config: A config's path, a shipped config's name, or a work directory to resume.
        work_dir: The folder for logs and checkpoints. By default ``work_dirs/CONFIG``.
        resume: A checkpoint to continue from, or True for the newest in the work directory.
            The run keeps the options that it was started with.
        data_root: The dataset's folder, in place of the config's.
        cfg_options: Settings to override, such as ``{'train_dataloader.num_workers': 2}``.
        backbone: A backbone to put into the config, such as ``'lct_base'`` or ``'timm:NAME'``.
        keep_optimizer: With ``backbone``, keep the config's optimiser and learning rate.
        pretrained: The weights to start from: a file, a URL, or a name such as ``'lct_base'``.
        from_scratch: Start from random weights, whatever the config says.
        unlabelled: One or more folders of photos without labels, for a classifier to learn from.
        teacher: The timm model that teaches on those photos, by name or as a folder.
        epochs: The length of the run. The schedule stretches with it.
        batch_size: The batch size of each process. The default learning rate follows it.
        lr: The peak learning rate.
        auto_scale_lr: Scale the learning rate with the total batch, as mmengine does.
        image_size: The side of the training images, in pixels.
        precision: ``'fp32'``, ``'fp16'`` or ``'bf16'``.
        amp: OpenMMLab's name for mixed precision, which on a GPU is fp16.
        compile: Train under ``torch.compile``, and on a GPU with CUDA graphs.
        tensorboard: Also write logs for TensorBoard.
        launcher: What started a distributed run: ``'pytorch'``, ``'slurm'`` or ``'mpi'``.
        device: Such as ``'cpu'`` or ``'cuda:1'``. By default a GPU, if there is one.
        dry_run: Take only a few steps, keep nothing, and project the whole run.
        verbose: Print the log's main lines, as the command does.

    Returns:
        A :class:`TrainResult` with the checkpoints and scores. A dry run returns a
        :class:`Projection` of the run's hours, memory and disk space.

    Example:
        >>> result = lct_mm.train('my.py', epochs=30)
        >>> model = lct_mm.load(result.work_dir)
    """
    started = monotonic()
    resume = 'auto' if resume is True else resume or None
    options = TrainOptions(
        backbone=backbone,
        keep_optimizer=keep_optimizer,
        data_root=data_root,
        cfg_options=cfg_options,
        batch_size=batch_size,
        epochs=epochs,
        lr=lr,
        image_size=image_size,
        pretrained=str(pretrained) if pretrained else None,
        from_scratch=from_scratch,
        precision=precision,
        amp=amp,
        auto_scale_lr=auto_scale_lr,
        tensorboard=tensorboard,
        compile=compile,
        unlabelled=_absolute_folders(unlabelled) if unlabelled else None,
        teacher=_name_or_absolute_folder(teacher) if teacher else None,
    )
    with nullcontext() if verbose else console.quiet(), ExitStack() as scratch:
        cfg, notes = configure_run(config, options, work_dir, resume, launcher)
        if dry_run:
            resume = _move_to_scratch_folder(cfg, resume, scratch)
        runner = training_runner(cfg, resume, launcher, device)
        if verbose and runner.rank == 0:
            runner.progress = progress_bar
        if notes:
            runner.logger.info('\n'.join(notes))
        return rehearse(runner, started) if dry_run else run_training(runner)


def _absolute_folders(folders: str | Path | Sequence[str | Path]) -> list[str]:
    """Return absolute paths, so that the run can be resumed from any working directory."""
    if isinstance(folders, str | Path):
        folders = [folders]
    return [str(Path(folder).expanduser().absolute()) for folder in folders]


def _name_or_absolute_folder(teacher: str | Path) -> str:
    """Return the absolute path if ``teacher`` is a folder, and otherwise the name as it is."""
    folder = Path(teacher).expanduser()
    return str(folder.absolute() if folder.is_dir() else teacher)


def _move_to_scratch_folder(
    cfg: Config, resume: str | Path | None, scratch: ExitStack
) -> str | Path | None:
    """Make a config write only to a temporary folder, which is deleted when ``scratch`` closes.

    Returns:
        The checkpoint that the real run would resume from, or None.
    """
    checkpoints = CheckpointFolder.from_config(cfg, cfg.work_dir)
    start = checkpoints.checkpoint_to_resume(bool(resume), None if resume == 'auto' else resume)
    # The folder is on the disk that the run would use, to have that disk's speed and room.
    candidates = (checkpoints.path, *checkpoints.path.absolute().parents)
    parent = next(path for path in candidates if path.exists())
    folder = TemporaryDirectory(prefix='.dry-run-', dir=parent, ignore_cleanup_errors=True)
    cfg.work_dir = scratch.enter_context(folder)
    cfg.resume = False
    sections = [cfg.get(key) for key in ('default_hooks', 'custom_hooks', 'val_evaluator')]
    for settings in walk(sections):
        for key in ('out_dir', 'output_dir', 'outfile_prefix', 'out_file_path'):
            if settings.get(key):
                settings[key] = str(Path(cfg.work_dir, Path(settings[key]).name))
    if cfg.get('visualizer'):  # A remote backend would create a run on its server.
        cfg.visualizer.vis_backends = [dict(type='LocalVisBackend')]
        cfg.visualizer.pop('save_dir', None)
    return start


def run_training(runner: LcTRunner) -> TrainResult:
    """Train with a progress bar and a plot of the curves, and return the files and scores."""
    folder = Path(runner.work_dir)
    metric = get_task(runner.cfg).metric
    runner.register_hook(CurvesHook(metric))
    with show_progress(runner, metric):
        runner.train()
    checkpoints = CheckpointFolder.from_config(runner.cfg, folder)
    best = checkpoints.best(metric) if runner.rank == 0 else None
    best_scores = read_metadata(read_checkpoint(best), best).get('scores', {}) if best else {}
    curves = folder / CURVES_FILE if (folder / CURVES_FILE).exists() else None
    return TrainResult(
        work_dir=folder,
        last_checkpoint=runner.last_checkpoint,
        scores=runner.scores('val'),
        best_checkpoint=best,
        metric=metric,
        best_score=best_scores.get(metric),
        curves=curves,
    )


def configure_run(
    config: str | Path,
    options: TrainOptions,
    work_dir: str | Path | None = None,
    resume: str | Path | None = None,
    launcher: str = 'none',
) -> tuple[Config, list[str]]:
    """Read a config and apply a run's options. A resumed run also keeps its saved options.

    Args:
        config: A config's path, a shipped config's name, or a work directory.
        options: The flags that were given this time.
        work_dir: The run's folder, in place of the default.
        resume: A checkpoint, ``'auto'`` for the work directory's newest, or None.
        launcher: What started a distributed run, or ``'none'``.

    Returns:
        The final config, and the lines that tell the user what was changed or kept.
    """
    if options.keep_optimizer and not options.backbone:
        raise InputError('--keep-optimizer belongs to --backbone. Add that, or leave it out.')
    is_folder = not is_config(config) and Path(config).expanduser().is_dir()
    source = read_work_dir(Path(config).expanduser())[0] if is_folder else read_config(config)
    settings = options.cfg_options or {}
    folder = Path(
        work_dir or settings.get('work_dir') or default_work_dir(source, options.backbone)
    )
    if not (resume or options.pretrained or options.from_scratch):
        resume = 'auto' if settings.get('resume', source.get('resume')) else None
    previous = _previous_run(folder, resume) if resume else None

    notes = []
    applied = stored = options
    if previous:
        saved = previous.get(OPTIONS_KEY)
        saved_options = TrainOptions(**(saved or {}))
        notes += _resume_notes(saved_options, options)
        applied = stored = saved_options.updated(options)
        if saved is None or Path(source.filename).samefile(previous.filename):
            # Continue from the saved config, which already has the run's options applied. A run of
            # format 1 did not save its options in any other form.
            if ignored := _changed_settings(previous, source):
                notes.append(
                    f'Resuming with the settings in {previous.filename}, which differ from '
                    f'{source.filename} in {ignored}. To change them, pass flags or edit that file.'
                )
            source = previous
            applied = replace(options, backbone=None)

    changes = []
    if applied.backbone:
        keep_optimizer = bool(applied.keep_optimizer)
        from_scratch = bool(applied.from_scratch)
        swapped = swap_backbone(
            source, applied.backbone, applied.pretrained, keep_optimizer, from_scratch
        )
        source, changes = swapped.cfg, swapped.changes
    editor = apply_options(source, applied, process_count(launcher))
    cfg = editor.cfg
    if previous:
        inherit_settings(cfg, previous)
    cfg.work_dir = str(folder)
    if not previous or OPTIONS_KEY in previous:
        cfg[OPTIONS_KEY] = _options_to_save(stored)
    if not previous:
        return cfg, [str(change) for change in changes + editor.changes] + _paper_caveat(cfg)
    if changed := _changed_settings(previous, cfg):
        notes.append(f'Changed since the run was saved: {changed}.')
    return cfg, notes


def _paper_caveat(cfg: Config) -> list[str]:
    """Return a note if one of the paper's configs starts from weights that are not the paper's."""
    is_paper_config = Path(cfg.filename).resolve().parent == shipped_folder() / 'configs'
    if not is_paper_config:
        return []
    weights = starting_weights(cfg)
    if weights not in SHIPPED_WEIGHTS:
        return []
    return [
        f"This run starts from the shipped weights {weights}, which are weaker than the paper's. "
        "The paper's score needs the paper's ImageNet training: train that config first, and pass "
        'its last checkpoint as --pretrained (see docs/paper.md).'
    ]


def _previous_run(work_dir: Path, resume: str | Path) -> Config | None:
    """Return the saved config of the run to resume, or None if there is no such run.

    It is looked for beside the given checkpoint, and then in ``work_dir``. A folder counts only if
    its run has checkpoints.
    """
    folders = [work_dir] if resume == 'auto' else [Path(resume).parent, work_dir]
    for folder in folders:
        if find_saved_config(folder):
            cfg, checkpoints = read_work_dir(folder)
            if not checkpoints.is_empty():
                return cfg
    return None


def _options_to_save(options: TrainOptions) -> dict[str, Any]:
    """Return the given options as a dict for the saved config.

    Any ``work_dir`` and ``resume`` in ``cfg_options`` are left out, as they apply to one launch.
    """
    settings = {
        key: value
        for key, value in (options.cfg_options or {}).items()
        if key not in ('work_dir', 'resume')
    }
    return replace(options, cfg_options=settings or None).given()


def _resume_notes(saved: TrainOptions, given: TrainOptions) -> list[str]:
    """Return lines that say which saved options a resumed run keeps, and which are replaced."""
    old = _typed_flags(saved)
    new = _typed_flags(given)
    merged = _typed_flags(saved.updated(given))
    kept = [text for name, text in old.items() if name not in new and name in merged]
    notes = [f"Resuming with the run's own {' '.join(kept)}."] if kept else []
    for name, text in new.items():
        if name in old and old[name] != text:
            notes.append(f"{text} replaces the run's {old[name]}.")
    return notes


def _typed_flags(options: TrainOptions) -> dict[str, str]:
    """Return each given option as command-line text, by its name or its ``cfg_options`` key."""
    values = options.given()
    settings = values.pop('cfg_options', {})
    typed = {key: f'--cfg-options {key}={value}' for key, value in settings.items()}
    for name, value in values.items():
        flag = name.replace('_', '-')
        if isinstance(value, bool):
            typed[name] = f'--{flag}' if value else f'--no-{flag}'
        elif isinstance(value, list):
            typed[name] = ' '.join([f'--{flag}', *value])
        else:
            typed[name] = f'--{flag} {value}'
    return typed


def _changed_settings(old: Config, new: Config) -> str:
    """Return a short list, as text, of the settings in which two configs differ.

    Settings that only say how a run is launched are ignored. The text is empty if none differs.
    """
    keys = [key for key in SETTINGS if key not in (*LAUNCH_KEYS, 'env_cfg')]
    paths = (
        path
        for key in keys
        for path in differences(old.get(key) or None, new.get(key) or None, (key,))
    )
    return abbreviate([dotted(path) for path in paths], 6)
