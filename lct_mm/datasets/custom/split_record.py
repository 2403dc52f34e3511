"""The file beside a config from ``new``: the choices made, and each image's side of the split."""

import base64
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ...common.config_tree import SPLITS
from ...common.errors import MALFORMED, InputError, as_input_error
from ...common.files import atomic_write
from .copies import as_points
from .fingerprints import THUMBNAIL, Fingerprint

#: A record without ``choices`` and ``files`` has this format too, and gets them when it trains.
FORMAT_VERSION = 1

#: A sketch is a thumbnail at half its side. In grey levels, re-encoding changes it by no more.
SKETCH_TOLERANCE = 4


class SplitSource(NamedTuple):
    """One place where a dataset says which images are in a split."""

    split: str
    #: ``'path'`` for a folder, label file or list; ``'description'`` for a data.yaml or its like;
    #: ``'table'``; ``'field'`` of the labels; the images' ``'names'``; or this ``'record'``.
    kind: str
    #: From the dataset's folder.
    path: str
    #: The split as the source calls it. A holdout becomes the validation or the test split.
    word: str


class Choices(NamedTuple):
    """What ``new`` has detected. A later run reads only this."""

    root: str
    #: The flags under which it was detected. If the config gets others, it is detected again.
    flags: str
    #: The label files, label folders and class lists.
    labels: Sequence[str]
    splits: Sequence[SplitSource]


class Entry(NamedTuple):
    split: str
    sketch: bytes
    #: The image's last known path, from the dataset's folder.
    file: str


class SplitRecord(NamedTuple):
    #: By digest. An entry outlives its file, which may come back.
    entries: Mapping[str, Entry] = {}
    choices: Choices | None = None

    @classmethod
    def read(cls, path: Path) -> 'SplitRecord':
        """Return the record in a file, or an empty one if there is no such file."""
        if not path.is_file():
            return cls()
        with as_input_error(MALFORMED, f'{path} is no record of splits', 'Restore it.'):
            content = json.loads(path.read_bytes())
            if content['format_version'] > FORMAT_VERSION:
                raise InputError(f'{path} has a newer format than this lct_mm reads. Upgrade it.')
            entries = {
                digest: Entry(
                    split, base64.b64decode(sketch), content.get('files', {}).get(digest, '')
                )
                for split in SPLITS
                for digest, sketch in content[split].items()
            }
            if choices := content.get('choices'):
                splits = [SplitSource(**source) for source in choices['splits']]
                choices = Choices(**choices)._replace(splits=splits)
        return cls(entries, choices)

    def save(self, path: Path) -> None:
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

    def sides(self, images: Mapping[str, Fingerprint]) -> dict[str, str]:
        """Return the recorded split of the images, which are given by their paths.

        A file that replaces a look-alike takes its side. Among several look-alikes, as from a
        fixed camera, the name decides. Failing that it trains, so no trained image is ever scored.
        """
        sides = {file: e.split for file, i in images.items() if (e := self.entries.get(i.digest))}
        present = {image.digest for image in images.values()}
        gone = [entry for digest, entry in self.entries.items() if digest not in present]
        new = {file: image for file, image in images.items() if file not in sides}
        for file, alike in look_alikes(new, gone).items():
            namesakes = [e for e in alike if e.file.rpartition('.')[0] == file.rpartition('.')[0]]
            splits = {entry.split for entry in namesakes or alike}
            sides[file] = splits.pop() if len(splits) == 1 else 'train'
        return sides


def look_alikes(
    images: Mapping[str, Fingerprint], entries: Sequence[Entry]
) -> dict[str, list[Entry]]:
    """Return, for each image that has any, the entries that it may be a re-saved copy of."""
    if not (images and entries):
        return {}
    tree = KDTree(as_points([entry.sketch for entry in entries]))
    points = as_points([sketch(image) for image in images.values()])
    near = tree.query_ball_point(points, SKETCH_TOLERANCE, p=np.inf)
    return {
        file: [entries[at] for at in found]
        for file, found in zip(images, near, strict=True)
        if found
    }


def sketch(image: Fingerprint) -> bytes:
    cells = np.frombuffer(image.thumbnail, np.uint8).reshape(THUMBNAIL // 2, 2, -1, 2)
    return (cells.sum(axis=(1, 3)) // 4).astype(np.uint8).tobytes()
