"""Reads the folder of ``lct-mm test --data-root``, which may differ from the training data."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ...common.errors import InputError
from ...common.progress import Progress
from ..formats import FORMATS
from ..formats.file_tree import FileTree
from ..formats.findings import Finding, FindingKind
from ..formats.options import ReadOptions
from ..formats.records import Sample
from .copies import are_copies
from .fingerprints import FileReader, Fingerprint
from .manifest import Manifest, read_manifest
from .request import Request
from .split_record import SplitRecord, look_alikes
from .splits import GENERATED_ORIGIN

#: The options that describe the model and its masks, and so also apply to a differently laid out
#: folder.
MODEL_OPTIONS = ('classes', 'mask_values', 'ignore_label', 'mask_threshold', 'skip_faulty')

#: An image is compared in full with at most this many training images that look like it.
MAX_COMPARISONS = 12


def read_for_test(
    request: Request,
    record: SplitRecord,
    trained_on: Collection[str],
    flags: dict,
    split: str | None,
    progress: Progress,
) -> Manifest | None:
    """Return a manifest whose test split has the images to score in another folder.

    If the folder has a validation split, that is scored, and otherwise all its images are. Training
    images and re-saved copies of them are left out. The result is None if the folder is the model's
    own dataset, and the config can read it as it is.

    Args:
        request: The config's own request, with the folder as its root.
        record: The config's split record, which may be empty.
        trained_on: The digests of the training images, as the checkpoint lists them.
        flags: The fields of ``ReadOptions`` that the user has given.
        split: The value of ``--split``.
        progress: Shows the reading of the files.
    """
    files = FileTree(request.root)
    reader = FileReader(request.root, progress)
    images = {
        path: image
        for path, image in reader.images(files.images).items()
        if isinstance(image, Fingerprint)
    }
    trained = {
        *trained_on,
        *(digest for digest, entry in record.entries.items() if entry.split == 'train'),
    }
    # The folder counts as the model's own dataset if it has at least half of the training images.
    present = trained & {image.digest for image in images.values()}
    is_same_dataset = 2 * len(present) >= len(trained)
    is_same_dataset &= bool(trained) or not files.is_one_split
    has_same_layout = is_same_dataset and _has_recorded_labels(request, record)
    if has_same_layout and not flags and (record.entries or not trained):
        return None
    options = request.options
    if not has_same_layout:
        options = ReadOptions(**{name: getattr(options, name) for name in MODEL_OPTIONS})
    purpose = 'config' if 'mask_values' in flags else 'test'
    request = replace(request, options=replace(options, **flags), purpose=purpose)

    manifest = read_manifest(request, record if is_same_dataset else SplitRecord(), reader)
    scored_split = 'test' if split == 'all' else split or 'val'
    has_validation = manifest.of('val') and (
        GENERATED_ORIGIN not in manifest.origins['val'] or (is_same_dataset and record.entries)
    )
    if scored_split == 'val' and not has_validation:
        manifest = read_manifest(replace(request, is_whole=True), SplitRecord(), reader)
        scored_split = 'test'
    training_images = {path for path, image in images.items() if image.digest in trained}
    training_images |= _copies_of_training_images(images, record)
    samples = [
        sample._replace(split='test')
        for sample in manifest.of(scored_split)
        if sample.image not in training_images
    ]
    findings = [
        finding._replace(split='test')
        for finding in manifest.findings
        if finding.split == scored_split
    ]
    findings += [
        Finding(FindingKind.TRAINED_ON, files.name(sample.image), split='test')
        for sample in manifest.of(scored_split)
        if sample.image in training_images
    ]
    if manifest.of(scored_split) and not samples:
        raise InputError(f'Every image in {request.root} was trained on. Give other images.')
    origins = [
        str(request.root) if origin == '--test .' else origin
        for origin in manifest.origins[scored_split]
    ]
    return replace(manifest, samples=samples, findings=findings, origins=dict(test=origins))


def _has_recorded_labels(request: Request, record: SplitRecord) -> bool:
    """Return True if nothing is recorded, or the folder has labels as the record describes."""
    options = request.options
    if not (record.choices and options.format):
        return True
    files = FileTree(request.root, options.labels, options.paths('skip'), record.choices.labels)
    return any(isinstance(entry, Sample) for entry in FORMATS[options.format].read(files, options))


def _copies_of_training_images(images: dict[Path, Fingerprint], record: SplitRecord) -> set[Path]:
    """Return the images that are re-saved copies of the record's training images.

    An image whose sketch matches a training image is compared with that file in full. If the file
    is gone, the image counts as a copy.
    """
    entries = [entry for entry in record.entries.values() if entry.split == 'train']
    unknown = {
        str(path): image for path, image in images.items() if image.digest not in record.entries
    }
    root = Path(record.choices.root if record.choices else '')
    copies = set()
    originals = FileReader(root)
    for file, alike in look_alikes(unknown, entries).items():
        path = Path(file)
        # A training image with the same name is the likeliest original, so it comes first.
        alike.sort(key=lambda entry: Path(entry.file).stem != path.stem)
        suspects = originals.images(root / entry.file for entry in alike[:MAX_COMPARISONS])
        for original, image in suspects.items():
            if (
                isinstance(image, InputError)
                or original == path
                or are_copies({path: images[path], original: image})
            ):
                copies.add(path)
                break
    return copies
