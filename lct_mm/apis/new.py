"""Checks a user's dataset, and writes a config that trains on it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..adapt.dataset.config import fit_to_data
from ..configuration.editor import ConfigEditor
from ..configuration.literals import Expression, literal
from ..datasets.custom.contact_sheet import draw_contact_sheet
from ..datasets.custom.faults import check
from ..datasets.custom.reading import list_dataset, open_dataset, sharpen_masks
from ..datasets.custom.split_file import SUFFIX, SplitFile
from ..datasets.custom.statistics import DatasetStatistics, compute_statistics
from ..datasets.formats import formats_for
from ..datasets.formats.annotations import IGNORED
from ..datasets.formats.file_tree import SHEET, FileTree, read_lines
from ..errors import InputError
from ..files import check_output_path
from ..progress import Progress, no_progress
from ..tasks import SEGMENTATION, get_task
from ..tasks.base import Task

MASK_FLAGS = '--ignore-label, --mask-values and --mask-threshold'


def new_config(
    config: str | Path,
    data: str | Path,
    out: str | Path,
    *,
    pretrained: str | None = None,
    from_scratch: bool = False,
    format: str | None = None,
    labels: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    ignore_label: int | None = None,
    mask_values: Sequence[int] | None = None,
    mask_threshold: int | None = None,
    train: Sequence[str] | None = None,
    val: Sequence[str] | None = None,
    test: Sequence[str] | None = None,
    skip: Sequence[str] | None = None,
    skip_faulty: bool = False,
    overwrite: bool = False,
    progress: Progress = no_progress,
    report: Callable[[DatasetStatistics, str, Path | None], None] = lambda *_: None,
) -> str:
    """Write ``out``, a contact sheet and the record of the splits. Returns the recipe in words.

    ``report`` gets the statistics, the format and the sheet, also if the data is then refused.
    """
    out = check_output_path(Path(out), ('.py',), overwrite)
    editor = ConfigEditor(config)
    editor.check_destination(out)
    task = get_task(editor.cfg)
    formats = formats_for(task)
    if format and format not in formats:
        raise InputError(f'This config takes --format {" or ".join(formats)}, not {format}.')
    has_mask_flags = ignore_label is not None or mask_values or mask_threshold is not None
    if task is not SEGMENTATION and has_mask_flags:
        raise InputError(f'{MASK_FLAGS} are for segmentation. Leave them out.')
    if mask_threshold is not None and not 0 < mask_threshold < 256:
        raise InputError('--mask-threshold is a brightness. Give one from 1 to 255.')
    if classes and len(classes) == 1 and classes[0].lower().endswith('.txt'):
        classes = read_lines(Path(classes[0]))

    root = Path(data).expanduser()
    named = dict(train=train, val=val, test=test, skip=skip)
    splits = {
        name: [_inside(root, each) for each in paths] for name, paths in named.items() if paths
    }
    tree = FileTree(root, labels, splits)
    listing = list_dataset(tree, [format] if format else formats, task is SEGMENTATION)
    format, annotations = listing.format, listing.annotations
    if listing.paints and has_mask_flags:
        raise InputError(f'{MASK_FLAGS} are not for polygons. Leave them out.')
    annotations.threshold = mask_threshold
    record = SplitFile.read(out.with_name(out.stem + SUFFIX))
    had_record = bool(record.entries)
    contents = open_dataset(
        listing, record, classes, mask_values, progress, skip_faulty=skip_faulty
    )
    if annotations.questions:
        raise InputError(annotations.questions[0])
    if not has_mask_flags:
        sharpen_masks(contents, progress)
    stats = compute_statistics(contents, mask_values, ignore_label)
    # After a refusal there is a sheet and no config, and the next try replaces that sheet.
    sheet = out.with_name(out.stem + SHEET) if annotations.items else None
    if sheet:
        draw_contact_sheet(stats, sheet)
    report(stats, format, sheet)
    check(annotations)
    if not annotations.of('train') or not annotations.of('val'):
        anew = f', or delete {record.path} to split them anew' if had_record else ''
        raise InputError(
            f'There are too few distinct images to train and validate. Add more{anew}.'
        )
    _check_learnable(stats, task)

    usual = [n for n in range(len(stats.classes) + 1) if n != ignore_label]
    values = None if annotations.values == usual[: len(stats.classes)] else annotations.values
    arguments: dict[str, Any] = dict(format=format, labels=labels)
    arguments |= dict(mask_values=values, ignore_label=ignore_label)
    arguments |= dict(as_masks=listing.paints or None, splits=splits or None)
    arguments |= dict(mask_threshold=annotations.threshold, skip_faulty=skip_faulty or None)
    # mmengine fills in the config's folder, so the two files can move together.
    arguments['split_file'] = Expression(f'"{{{{ fileDirname }}}}/" + {literal(record.path.name)}')
    arguments = {name: value for name, value in arguments.items() if value is not None}
    recipe = fit_to_data(editor, stats, root, arguments, pretrained, from_scratch)
    record.save()
    editor.save(out, 'new', 'its base, on a dataset of your own. The schedule follows max_epochs.')
    return recipe


def _inside(root: Path, path: str) -> str:
    """A path from the dataset's folder, given from there or from here."""
    for each in (root / path, Path(path).expanduser()):
        if each.exists() and each.absolute().is_relative_to(root.absolute()):
            return each.absolute().relative_to(root.absolute()).as_posix()
    raise InputError(f'There is no {path} in {root}. Give a folder or file from there.')


def _check_learnable(stats: DatasetStatistics, task: Task) -> None:
    learned = {name for split, name in stats.amounts if split == 'train'}
    if not learned and stats.annotations.findings[IGNORED]:
        raise InputError(
            'Every training object is marked as a crowd or as difficult, so none would be learned. '
            'Set iscrowd or difficult to 0.'
        )
    if not learned:
        raise InputError('No training image has a label. Export the labels again.')
    if task is SEGMENTATION and len(learned) == 1 and not stats.contents.listing.paints:
        raise InputError(
            f'The training masks hold only {learned.pop()!r}. Save the classes as pixel values, '
            'not as transparency, and check --mask-values.'
        )
