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
from ..datasets.formats.file_tree import RECORD, SHEET
from ..datasets.formats.findings import Kind
from ..datasets.formats.options import ReadOptions
from ..datasets.voc import IGNORE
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
    """Write ``out``, a contact sheet and the split record. Returns the recipe in words.

    ``flags`` are the command's flags for reading the dataset. ``report`` gets the manifest and
    the sheet, also if the data is then refused.
    """
    out = check_output_path(Path(out), ('.py',), overwrite)
    editor = ConfigEditor(config)
    editor.check_destination(out)
    task, root = get_task(editor.cfg), Path(data).expanduser()
    options = ReadOptions(**parse_flags(root, task, **flags))
    record = SplitRecord.read(record_path := out.with_name(out.stem + RECORD))
    reader = FileReader(root, progress, build_image_reader(editor.cfg).color_type == 'unchanged')
    manifest = read_manifest(Request(root, task, options, 'new'), record, reader)

    # After a refusal there is a sheet and no config, and the next try replaces that sheet.
    sheet = out.with_name(out.stem + SHEET) if manifest.samples else None
    if sheet:
        draw_contact_sheet(manifest, sheet)
    report(manifest, sheet)
    for split in ('train', 'val'):
        manifest.check_usable(split, options.skip_faulty)
    if not manifest.of('train') or not manifest.of('val'):
        anew = f', or delete {record_path} to split them anew' if record.entries else ''
        raise InputError(
            f'There are too few distinct images to train and validate. Add more{anew}.'
        )
    _check_learnable(manifest, options)

    arguments = dict(data_root=str(root.absolute()), **_dataset_arguments(manifest, options))
    # mmengine fills in the config's folder, so the two files can move together.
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
    """Return the arguments with which ``LcTDataset`` reads the dataset in the same way."""
    values = list(manifest.code.values)
    is_usual = values == default_values(len(values), options.ignore_label)
    arguments = asdict(options) | dict(
        format=manifest.format, classes=None, as_masks=manifest.paints
    )
    arguments |= dict(
        mask_values=None if is_usual else values, mask_threshold=manifest.code.threshold
    )
    return {name: v for name, v in arguments.items() if v is not None and v is not False}


def _check_learnable(manifest: Manifest, options: ReadOptions) -> None:
    samples = manifest.of('train')
    if (
        manifest.paints
        and (options.ignore_label, options.mask_values, options.mask_threshold) != (None,) * 3
    ):
        raise InputError('The flags for masks are not for polygons. Leave them out.')
    in_masks = {manifest.code.table[raw] for sample in samples for raw in sample.pixels} - {IGNORE}
    if len(in_masks) == 1:
        raise InputError(
            f'The training masks hold only {manifest.classes[in_masks.pop()]!r}. Save the classes '
            'as pixel values, not as transparency, and check --mask-values.'
        )
    if in_masks or any(not found.ignored for sample in samples for found in sample.instances):
        return
    if any(finding.kind is Kind.IGNORED for finding in manifest.findings):
        raise InputError(
            'Every training object is marked as a crowd or as difficult, so none would be learned. '
            'Set iscrowd or difficult to 0.'
        )
    raise InputError('No training image has a label. Export the labels again.')
