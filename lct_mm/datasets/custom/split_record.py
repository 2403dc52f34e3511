"""The split record: the file in which ``lct-mm new`` saves its choices and each image's split."""

import base64
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ...common.config_tree import SPLITS
from ...common.errors import MALFORMED_CONTENT_ERRORS, InputError, as_input_error
from ...common.files import atomic_write
from .copies import as_points
from .fingerprints import THUMBNAIL_SIDE, Fingerprint

#: A record without ``choices`` and ``files`` has this version too. Training adds both keys.
FORMAT_VERSION = 1

#: Re-encoding an image changes no pixel of its sketch by more than this many grey levels.
SKETCH_TOLERANCE = 4


class SplitSource(NamedTuple):
    """One place where a dataset says which images are in a split."""

    #: The split that the images go to.
    split: str
    #: The kind of place:
    #:
    #: - ``'path'``: a folder, a label file or a list of images.
    #: - ``'description'``: a data.yaml or a similar file.
    #: - ``'table'``: a column of a CSV file.
    #: - ``'field'``: a field inside the label files.
    #: - ``'names'``: the images' file names.
    #: - ``'record'``: the split record itself.
    kind: str
    #: The place's path, relative to the dataset's folder.
    path: str
    #: The split as the source calls it. For ``'holdout'``, ``split`` is ``'val'`` or ``'test'``.
    word: str


class RecordedSources(NamedTuple):
    """The label sources and split sources that ``new`` chose. A later run reads only these."""

    #: The absolute path of the dataset's folder.
    root: str
    #: The flags that were in effect. If the config's differ, the sources are detected again.
    flags: str
    #: The label files, label folders and class lists.
    labels: Sequence[str]
    splits: Sequence[SplitSource]


class RecordedImage(NamedTuple):
    """What the split record knows about one image."""

    split: str
    #: A tiny grey version of the image, by which a re-saved copy is recognised.
    sketch: bytes
    #: The image's last known path, relative to the dataset's folder.
    file: str


class SplitRecord(NamedTuple):
    """The split of every image that has been seen, and the sources that ``new`` chose."""

    #: The images by digest. An entry is kept when its file is gone, because the file may return.
    entries: Mapping[str, RecordedImage] = {}
    choices: RecordedSources | None = None

    @classmethod
    def read(cls, path: Path) -> 'SplitRecord':
        """Return the record in a file, or an empty one if there is no such file."""
        if not path.is_file():
            return cls()
        with as_input_error(
            MALFORMED_CONTENT_ERRORS, f'{path} is no record of splits', 'Restore it.'
        ):
            content = json.loads(path.read_bytes())
            if content['format_version'] > FORMAT_VERSION:
                raise InputError(f'{path} has a newer format than this lct_mm reads. Upgrade it.')
            entries = {
                digest: RecordedImage(
                    split, base64.b64decode(sketch), content.get('files', {}).get(digest, '')
                )
                for split in SPLITS
                for digest, sketch in content[split].items()
            }
            if choices := content.get('choices'):
                splits = [SplitSource(**source) for source in choices['splits']]
                choices = RecordedSources(**choices)._replace(splits=splits)
        return cls(entries, choices)

    def save(self, path: Path) -> None:
        """Write the record as JSON, replacing the file atomically."""
        content: dict = dict(format_version=FORMAT_VERSION)
        if self.choices:
            splits = [source._asdict() for source in self.choices.splits]
            content['choices'] = dict(self.choices._asdict(), splits=splits)
        content |= {key: {} for key in (*SPLITS, 'files')}
        for digest, entry in sorted(self.entries.items()):
            content[entry.split][digest] = base64.b64encode(entry.sketch).decode()
            content['files'][digest] = entry.file
        with atomic_write(path) as partial:
            partial.write_text(json.dumps(content, indent=1))

    def recorded_splits(self, images: Mapping[str, Fingerprint]) -> dict[str, str]:
        """Return the recorded split of each known image. Both mappings are keyed by relative path.

        A new file that looks like a recorded image whose file is gone takes that image's split.
        If it looks like several, as with a fixed camera, those with the same name decide. If they
        still disagree it goes to training, so that no training image is ever scored.
        """
        splits = {
            file: self.entries[image.digest].split
            for file, image in images.items()
            if image.digest in self.entries
        }
        present = {image.digest for image in images.values()}
        gone = [entry for digest, entry in self.entries.items() if digest not in present]
        new = {file: image for file, image in images.items() if file not in splits}
        for file, alike in look_alikes(new, gone).items():
            stem = file.rpartition('.')[0]
            same_name = [entry for entry in alike if entry.file.rpartition('.')[0] == stem]
            candidates = {entry.split for entry in same_name or alike}
            splits[file] = candidates.pop() if len(candidates) == 1 else 'train'
        return splits


def look_alikes(
    images: Mapping[str, Fingerprint], entries: Sequence[RecordedImage]
) -> dict[str, list[RecordedImage]]:
    """Return the entries whose sketches match each image. Images without a match are left out."""
    if not (images and entries):
        return {}
    tree = KDTree(as_points([entry.sketch for entry in entries]))
    points = as_points([sketch(image) for image in images.values()])
    near = tree.query_ball_point(points, SKETCH_TOLERANCE, p=np.inf)
    return {
        file: [entries[index] for index in indices]
        for file, indices in zip(images, near, strict=True)
        if indices
    }


def sketch(image: Fingerprint) -> bytes:
    """Return an image's sketch: its grey thumbnail, averaged down to half the side."""
    cells = np.frombuffer(image.thumbnail, np.uint8).reshape(THUMBNAIL_SIDE // 2, 2, -1, 2)
    return (cells.sum(axis=(1, 3)) // 4).astype(np.uint8).tobytes()
