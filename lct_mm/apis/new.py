"""Checks a user's dataset, and writes a config that trains on it."""

from collections.abc import Callable, Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..adapt.dataset.config import fit_to_data
from ..common.errors import InputError
from ..common.files import check_output_path
from ..common.progress import Progress, no_progress
from ..configuration.building import build_image_reader
from ..configuration.editor import ConfigEditor
from ..configuration.literals import Expression, literal
from ..datasets.custom.contact_sheet import draw_contact_sheet
from ..datasets.custom.fingerprints import FileReader
from ..datasets.custom.flags import parse_flags
from ..datasets.custom.manifest import Manifest, Request, read_manifest
from ..datasets.custom.mask_code import default_values
from ..datasets.custom.split_record import SplitRecord
from ..datasets.formats.file_tree import CONTACT_SHEET_SUFFIX, SPLIT_RECORD_SUFFIX
from ..datasets.formats.findings import FindingKind
from ..datasets.formats.options import ReadOptions
from ..datasets.voc import IGNORE_INDEX
from ..tasks import get_task


def new_config(
    config: str | Path,
    data: str | Path,
    out: str | Path,
    *,
    pretrained: str | None = None,
    from_scratch: bool = False,
    image_size: int | None = None,
    augment: Collection[str] | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
    report: Callable[[Manifest, Path | None], None] = lambda *_: None,
    **flags: Any,
) -> str:
    """Check a dataset, and write a config that trains on it. This is ``lct-mm new``.

    A contact sheet (a picture of some images with their labels) and the split record are written
    beside the config.

    Args:
        config: The base config: a path, a shipped config's name, or ``library::path``.
        data: The dataset's folder.
        out: The ``.py`` file to write.
        pretrained: A checkpoint to start from, instead of the default weights.
        from_scratch: Start from random weights.
        image_size: The side of the training input, in pixels. By default it follows the images.
        augment: The kinds of augmentation that keep the labels correct, as for ``--augment``.
        overwrite: Replace ``out`` if it exists.
        progress: Shows the progress of reading the files.
        report: Called with the manifest and the contact sheet's path (None without images). It is
            called before the dataset is judged, so a refused dataset is reported too.
        **flags: The command's flags that say how to read the dataset.

    Returns:
        A description of the training recipe, for printing.
    """
    out = check_output_path(Path(out), ('.py',), overwrite)
    editor = ConfigEditor(config)
    editor.check_destination(out)
    task = get_task(editor.cfg)
    root = Path(data).expanduser()
    options = ReadOptions(**parse_flags(root, task, **flags))
    record_path = out.with_name(out.stem + SPLIT_RECORD_SUFFIX)
    record = SplitRecord.read(record_path)
    takes_all_bands = build_image_reader(editor.cfg).color_type == 'unchanged'
    reader = FileReader(root, progress, takes_all_bands)
    manifest = read_manifest(Request(root, task, options, 'new'), record, reader)

    # The sheet is replaced without asking, because a refused attempt leaves a sheet and no config.
    sheet = out.with_name(out.stem + CONTACT_SHEET_SUFFIX) if manifest.samples else None
    if sheet:
        draw_contact_sheet(manifest, sheet)
    report(manifest, sheet)
    for split in ('train', 'val'):
        manifest.check_usable(split, options.skip_faulty)
    if not manifest.of('train') or not manifest.of('val'):
        alternative = f', or delete {record_path} to split them anew' if record.entries else ''
        raise InputError(
            f'There are too few distinct images to train and validate. Add more{alternative}.'
        )
    _check_learnable(manifest, options)

    arguments = dict(data_root=str(root.absolute()), **_dataset_arguments(manifest, options))
    # mmengine replaces fileDirname by the config's folder, so both files can be moved together.
    arguments['split_file'] = Expression(f'"{{{{ fileDirname }}}}/" + {literal(record_path.name)}')
    recipe = fit_to_data(
        editor,
        manifest,
        arguments,
        pretrained=pretrained,
        from_scratch=from_scratch,
        side=image_size,
        augment=augment or (),
    )
    manifest.record.save(record_path)
    editor.save(out, 'new', 'its base, on a dataset of your own. The schedule follows max_epochs.')
    return recipe


def _dataset_arguments(manifest: Manifest, options: ReadOptions) -> dict[str, Any]:
    """Return the arguments with which ``LcTDataset`` reads the dataset as ``new`` has read it.

    Arguments that are None or False are left out.
    """
    mask_values = list(manifest.code.values)
    are_default = mask_values == default_values(len(mask_values), options.ignore_label)
    arguments = asdict(options)
    arguments.update(
        format=manifest.format,
        classes=None,
        as_masks=manifest.paints,
        mask_values=None if are_default else mask_values,
        mask_threshold=manifest.code.threshold,
    )
    return {
        name: value for name, value in arguments.items() if value is not None and value is not False
    }


def _check_learnable(manifest: Manifest, options: ReadOptions) -> None:
    """Raise if the training labels hold nothing to learn, or if polygons come with mask flags."""
    samples = manifest.of('train')
    mask_flags = (options.ignore_label, options.mask_values, options.mask_threshold)
    if manifest.paints and any(flag is not None for flag in mask_flags):
        raise InputError('The flags for masks are not for polygons. Leave them out.')
    mask_labels = {manifest.code.table[value] for sample in samples for value in sample.pixels}
    mask_labels.discard(IGNORE_INDEX)
    if len(mask_labels) == 1:
        only_class = manifest.classes[mask_labels.pop()]
        raise InputError(
            f'The training masks hold only {only_class!r}. Save the classes '
            'as pixel values, not as transparency, and check --mask-values.'
        )
    instances = (instance for sample in samples for instance in sample.instances)
    if mask_labels or any(not instance.ignored for instance in instances):
        return
    if any(finding.kind is FindingKind.IGNORED for finding in manifest.findings):
        raise InputError(
            'Every training object is marked as a crowd or as difficult, so none would be learned. '
            'Set iscrowd or difficult to 0.'
        )
    raise InputError('No training image has a label. Export the labels again.')
