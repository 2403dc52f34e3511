"""Checks a user's dataset, and writes a config that trains on it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..adapt.dataset.config import fit_to_data
from ..configuration.editor import ConfigEditor
from ..datasets.custom.contact_sheet import draw_contact_sheet
from ..datasets.custom.reading import check, read_dataset
from ..datasets.custom.statistics import DatasetStatistics, compute_statistics
from ..datasets.formats import FORMATS
from ..datasets.formats.annotations import IGNORED
from ..datasets.formats.file_tree import SHEET, read_lines
from ..errors import InputError
from ..files import check_output_path
from ..progress import Progress, no_progress
from ..tasks import SEGMENTATION, get_task
from ..tasks.base import Task


def new_config(
    config: str | Path,
    data: str | Path,
    out: str | Path,
    *,
    pretrained: str | None = None,
    format: str | None = None,
    labels: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    ignore_label: int | None = None,
    mask_values: Sequence[int] | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
    report: Callable[[DatasetStatistics, str, Path | None], None] = lambda *_: None,
) -> str:
    """Write ``out`` and a contact sheet beside it. Returns the recipe in words.

    ``report`` gets the statistics, the format and the sheet, also if the data is then refused.
    """
    out = check_output_path(Path(out), ('.py',), overwrite)
    editor = ConfigEditor(config)
    task = get_task(editor.cfg)
    formats = [name for name, each in FORMATS.items() if each.task is task]
    if format and format not in formats:
        raise InputError(f'This config takes --format {" or ".join(formats)}, not {format}.')
    if task is not SEGMENTATION and (ignore_label is not None or mask_values):
        raise InputError('--ignore-label and --mask-values are for segmentation. Leave them out.')
    if classes and len(classes) == 1 and classes[0].lower().endswith('.txt'):
        classes = read_lines(Path(classes[0]))

    root = Path(data).expanduser()
    format, annotations = read_dataset(root, [format] if format else formats, labels, classes)
    stats = compute_statistics(annotations, mask_values, ignore_label, progress)
    # After a refusal there is a sheet and no config, and the next try replaces that sheet.
    sheet = out.with_name(out.stem + SHEET) if stats.sizes else None
    if sheet:
        draw_contact_sheet(stats, sheet)
    report(stats, format, sheet)
    check(annotations)
    _check_learnable(stats, task)

    usual = [n for n in range(len(stats.classes) + 1) if n != ignore_label]
    values = None if annotations.values == usual[: len(stats.classes)] else annotations.values
    arguments = dict(format=format, labels=labels, mask_values=values, ignore_label=ignore_label)
    arguments = {name: value for name, value in arguments.items() if value is not None}
    recipe = fit_to_data(editor, stats, root, arguments, pretrained)
    editor.save(out, 'Its base, on a dataset of your own. The schedule follows max_epochs.')
    return recipe


def _check_learnable(stats: DatasetStatistics, task: Task) -> None:
    learned = {name for split, name in stats.amounts if split == 'train'}
    if not learned and stats.annotations.findings[IGNORED]:
        raise InputError(
            'Every training object is marked as a crowd or as difficult, so none would be learned. '
            'Set iscrowd or difficult to 0.'
        )
    if not learned:
        raise InputError('No training image has a label. Export the labels again.')
    if task is SEGMENTATION and len(learned) == 1:
        raise InputError(
            f'The training masks hold only {learned.pop()!r}. Save the classes as pixel values, '
            'not as transparency, and check --mask-values.'
        )
