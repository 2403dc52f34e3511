"""Scores a trained model, and explains the score."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..analysis.hook import AnalysisHook
from ..analysis.report import write_report
from ..checkpoints.io import cache_checkpoint_reads
from ..checkpoints.metadata import read_metadata
from ..common import console
from ..common.config_tree import leaf_datasets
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
from ..inference.output_hook import OutputHook


@dataclass(frozen=True)
class TestResult:
    """The scores that :func:`test` measured, and the main figures of its report."""

    #: The scores, by metric.
    scores: dict[str, float]
    #: The HTML page that explains the scores. If there is none, the fields below are empty.
    report: Path | None = None
    #: For each headline score, the ends of its 95% interval.
    intervals: dict[str, list[float]] = field(default_factory=dict)
    #: A row for each class, with its name, its number of images, objects or pixels, and its scores.
    per_class: list[dict[str, Any]] = field(default_factory=list, repr=False)
    #: The ``score`` threshold with the best ``f1``, with its ``precision`` and ``recall``.
    best_threshold: dict[str, float] | None = None


@cache_checkpoint_reads()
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
    format: str | None = None,
    labels: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    ignore_label: int | None = None,
    mask_values: Sequence | None = None,
    mask_threshold: int | None = None,
    train: Sequence[str] | None = None,
    val: Sequence[str] | None = None,
    test: Sequence[str] | None = None,
    skip: Sequence[str] | None = None,
    skip_faulty: bool = False,
) -> TestResult:
    """Score a trained model on its test set, and write a report of what it gets wrong.

    The arguments from ``format`` on say how to read the dataset. They apply only to a config that
    ``lct-mm new`` wrote, and mean the same as that command's flags.

    Args:
        model: A work directory, a checkpoint or ``[config, checkpoint]``.
        data_root: The dataset's folder, in place of the config's.
        split: ``'val'``, ``'test'`` or ``'all'``. By default, the config's test set.
        work_dir: The folder for the log and the report, in place of the config's.
        cfg_options: Config settings to override, by their dotted paths.
        image_size: The side of the model's input, in place of the trained one.
        out: Save the predictions in this ``.pkl`` file or, for segmentation, this folder.
        show_dir: Draw each image's ground truth and prediction into this folder.
        amp: Without a ``precision``, use fp16 on a GPU and bf16 on a CPU.
        precision: ``'fp32'`` by default, or ``'fp16'`` or ``'bf16'``.
        device: Such as ``'cpu'`` or ``'cuda:1'``. By default a GPU, if there is one.
        launcher: What started a distributed run: ``'pytorch'``, ``'slurm'`` or ``'mpi'``.
        report: If False, compute only the scores.
        verbose: Print the log, as the command does.
        progress: Shows the reading of a dataset's files. It takes an iterable, a title and a
            total, and yields the items.
        format: The label format, such as ``'coco'`` or ``'yolo'``, if the folder holds several.
        labels: Patterns of the label files, relative to the dataset's folder.
        columns: The titles of a table's column of images and its column of classes.
        classes: The class names, or a list that holds one ``.txt`` file of them.
        ignore_label: A mask value that is not scored, in addition to 255.
        mask_values: Each class's value in the masks, if not 0, 1, 2 and so on.
        mask_threshold: Read masks as black and white, with white from this brightness on.
        train: The folders, lists or label files of the training split.
        val: The folders, lists or label files of the validation split.
        test: The folders, lists or label files of the test split.
        skip: The folders, lists or label files to leave out.
        skip_faulty: Leave out every image that is missing or cannot be used.

    Returns:
        A :class:`TestResult` with the ``scores``. If a report was written, it also has that page's
        path as ``report``, the scores' ``intervals``, a ``per_class`` table and the
        ``best_threshold``.

    Example:
        >>> tested = lct_mm.test('work_dirs/my')
        >>> print(tested.scores, tested.intervals, tested.report)
    """
    dataset_flags = dict(
        format=format,
        labels=labels,
        columns=columns,
        classes=classes,
        ignore_label=ignore_label,
        mask_values=mask_values,
        mask_threshold=mask_threshold,
        train=train,
        val=val,
        test=test,
        skip=skip,
        skip_faulty=skip_faulty,
    )
    with nullcontext() if verbose else console.quiet():
        trained = open_model(
            model, cfg_options=cfg_options, data_root=data_root, image_size=image_size
        )
    trained.require_test_set()
    cfg = trained.cfg
    choose_split(cfg, split)
    _apply_dataset_flags(trained, data_root, split, dataset_flags, progress)
    cfg.work_dir = str(work_dir or cfg.work_dir)
    outputs = OutputHook(
        trained.task, out=Path(out) if out else None, show_dir=Path(show_dir) if show_dir else None
    )
    analysis = AnalysisHook(trained.task)
    with nullcontext() if verbose else console.quiet(), trained.damage_errors():
        runner = evaluation_runner(cfg, str(trained.source), launcher, device)
        amp_precision = 'bf16' if runner.device == 'cpu' else 'fp16'
        set_inference_precision(runner.bare_model, precision or (amp_precision if amp else 'fp32'))
        if out or show_dir:
            runner.register_hook(outputs)
        if report:
            runner.register_hook(analysis)
        runner.test()
    scores = runner.scores('test')
    if not analysis.records:
        return TestResult(scores)
    written = write_report(analysis, scores, str(trained.source), Path(runner.log_dir))
    return TestResult(
        scores,
        written.page,
        intervals=written.figures['intervals'],
        per_class=written.figures['per_class'],
        best_threshold=written.figures['best_threshold'],
    )


def _apply_dataset_flags(
    trained: TrainedModel,
    data_root: str | Path | None,
    split: str | None,
    flags: dict[str, Any],
    progress: Progress,
) -> None:
    """Read the folder to score as ``data_root`` and ``flags`` say, and update the config in place.

    This applies only to a config that ``lct-mm new`` wrote, whose test set gets the manifest of
    that folder. For any other config, a flag raises an ``InputError``.
    """
    loader = trained.cfg.get('test_dataloader')
    dataset = next(leaf_datasets(loader['dataset'])) if loader else {}
    given = parse_flags(Path(dataset.get('data_root') or ''), trained.task, **flags)
    if dataset.get('type') != 'LcTDataset' and given:
        raise InputError(
            'The flags for reading a dataset are for a config that `lct-mm new` wrote.'
        )
    if dataset.get('type') != 'LcTDataset' or not (data_root or given):
        return
    request, record_path = to_request(dataset)
    metadata = read_metadata(trained.checkpoint, str(trained.source))
    trained_on = metadata.get('trained_on', '').split()
    record = SplitRecord.read(record_path)
    if manifest := read_for_test(request, record, trained_on, given, split, progress):
        dataset.update(manifest=manifest, split='test')
        dataset['skip_faulty'] = given.get('skip_faulty') or request.options.skip_faulty
