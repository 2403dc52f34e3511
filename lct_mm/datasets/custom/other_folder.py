"""Reads another folder than the one that a model was trained on, for ``test --data-root``."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ...common.errors import InputError
from ...common.progress import Progress
from ..formats import FORMATS
from ..formats.file_tree import FileTree
from ..formats.findings import Finding, Kind
from ..formats.options import ReadOptions
from ..formats.records import Sample
from .copies import are_copies
from .fingerprints import FileReader, Fingerprint
from .manifest import Manifest, Request, read_manifest
from .split_record import SplitRecord, look_alikes
from .splits import OURS

#: The options that tell of the model and its masks, and not of one folder's layout.
MODEL_OPTIONS = ('classes', 'mask_values', 'ignore_label', 'mask_threshold', 'skip_faulty')

#: An image is compared in full with at most so many training images that look like it.
MAX_COMPARISONS = 12


def read_for_test(
    request: Request,
    record: SplitRecord,
    trained_on: Collection[str],
    flags: dict,
    split: str | None,
    progress: Progress,
) -> Manifest | None:
    """Return the images to score as a test split, or None if the config's own reading applies.

    A folder with a validation split of its own has that scored, and any other all its images.
    The images that were trained on, and re-saved copies of them, are left out.

    Args:
        request: The config's own reading, with the folder as its root.
        record: The config's split record, which may be empty.
        trained_on: The digests that the checkpoint knows as trained on.
        flags: The fields of ``ReadOptions`` that the user has given.
        split: The value of ``--split``.
        progress: Shows the reading of the files.
    """
    files, reader = FileTree(request.root), FileReader(request.root, progress)
    images = {p: i for p, i in reader.images(files.images).items() if isinstance(i, Fingerprint)}
    trained = {*trained_on, *(d for d, entry in record.entries.items() if entry.split == 'train')}
    is_same = 2 * len(trained & {image.digest for image in images.values()}) >= len(trained)
    is_same &= bool(trained) or not files.is_one_split
    has_same_layout = is_same and _has_recorded_labels(request, record)
    if has_same_layout and not flags and (record.entries or not trained):
        return None
    options = request.options
    if not has_same_layout:
        options = ReadOptions(**{name: getattr(options, name) for name in MODEL_OPTIONS})
    purpose = 'config' if 'mask_values' in flags else 'test'
    request = replace(request, options=replace(options, **flags), purpose=purpose)

    manifest = read_manifest(request, record if is_same else SplitRecord(), reader)
    wanted = 'test' if split == 'all' else split or 'val'
    has_own = manifest.of('val') and (
        OURS not in manifest.origins['val'] or (is_same and record.entries)
    )
    if wanted == 'val' and not has_own:
        manifest = read_manifest(replace(request, is_whole=True), SplitRecord(), reader)
        wanted = 'test'
    seen = {path for path, image in images.items() if image.digest in trained}
    seen |= _copies_of_training_images(images, record)
    samples = [s._replace(split='test') for s in manifest.of(wanted) if s.image not in seen]
    findings = [f._replace(split='test') for f in manifest.findings if f.split == wanted]
    findings += [
        Finding(Kind.TRAINED_ON, files.name(s.image), split='test')
        for s in manifest.of(wanted)
        if s.image in seen
    ]
    if manifest.of(wanted) and not samples:
        raise InputError(f'Every image in {request.root} was trained on. Give other images.')
    origins = [str(request.root) if o == '--test .' else o for o in manifest.origins[wanted]]
    return replace(manifest, samples=samples, findings=findings, origins=dict(test=origins))


def _has_recorded_labels(request: Request, record: SplitRecord) -> bool:
    """Return False where the same photos come with their labels in another format or place."""
    options = request.options
    if not (record.choices and options.format):
        return True
    files = FileTree(request.root, options.labels, options.paths('skip'), record.choices.labels)
    return any(isinstance(entry, Sample) for entry in FORMATS[options.format].read(files, options))


def _copies_of_training_images(images: dict[Path, Fingerprint], record: SplitRecord) -> set[Path]:
    """A look-alike is compared with the training image, or taken for a copy if that is gone."""
    entries = [entry for entry in record.entries.values() if entry.split == 'train']
    unknown = {
        str(path): image for path, image in images.items() if image.digest not in record.entries
    }
    root, copies = Path(record.choices.root if record.choices else ''), set()
    originals = FileReader(root)
    for file, alike in look_alikes(unknown, entries).items():
        path = Path(file)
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
