"""The record of which side each image is on, keyed by its content."""

import base64
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from ...config_tree import SPLITS
from ...errors import MALFORMED, InputError, as_input_error
from ...files import atomic_write
from .copies import as_points
from .fingerprints import THUMBNAIL, Fingerprint

FORMAT_VERSION = 1
SUFFIX = '_splits.json'
#: A sketch is a thumbnail at half its side. In grey levels, re-encoding changes it by no more.
SKETCH_TOLERANCE = 4


@dataclass
class SplitFile:
    path: Path
    #: The split and the sketch of each digest. An entry outlives its file, which may come back.
    entries: dict[str, tuple[str, bytes]] = field(default_factory=dict)
    changed: bool = False

    @classmethod
    def read(cls, path: Path) -> 'SplitFile':
        """Empty, if there is no such file yet."""
        if not path.is_file():
            return cls(path)
        with as_input_error(MALFORMED, f'{path} is no record of splits', 'Restore it.'):
            content = json.loads(path.read_bytes())
            if content['format_version'] > FORMAT_VERSION:
                raise InputError(f'{path} has a newer format than this lct_mm reads. Upgrade it.')
            entries = {
                digest: (split, base64.b64decode(sketch))
                for split in SPLITS
                for digest, sketch in content[split].items()
            }
        return cls(path, entries)

    def sides(self, images: Mapping[str, Fingerprint]) -> dict[str, str]:
        """The recorded split of each digest. A file that replaces a look-alike takes its side."""
        sides = {each: self.entries[each][0] for each in images if each in self.entries}
        new = [each for each in images if each not in sides]
        gone = [entry for digest, entry in self.entries.items() if digest not in images]
        if new and gone:
            distances, places = KDTree(as_points([sketch for _, sketch in gone])).query(
                as_points([_sketch(images[each]) for each in new]),
                p=np.inf,
                distance_upper_bound=SKETCH_TOLERANCE + 1,
            )
            found = zip(new, places, np.isfinite(distances), strict=True)
            sides |= {digest: gone[at][0] for digest, at, is_near in found if is_near}
        return sides

    def has_held_out(self, images: Iterable[Fingerprint]) -> bool:
        """Whether every image that is recorded as held out is among these."""
        digests = {each.digest for each in images}
        return all(side == 'train' or each in digests for each, (side, _) in self.entries.items())

    def set(self, image: Fingerprint, split: str) -> None:
        if self.entries.get(image.digest, ('',))[0] != split:
            self.entries[image.digest], self.changed = (split, _sketch(image)), True

    def save(self) -> None:
        if not self.changed:
            return
        content: dict = {'format_version': FORMAT_VERSION, **{split: {} for split in SPLITS}}
        for digest, (split, sketch) in sorted(self.entries.items()):
            content[split][digest] = base64.b64encode(sketch).decode()
        with atomic_write(self.path) as partial:
            partial.write_text(json.dumps(content, indent=0))
        self.changed = False


def _sketch(image: Fingerprint) -> bytes:
    cells = np.frombuffer(image.thumbnail, np.uint8).reshape(THUMBNAIL // 2, 2, -1, 2)
    return (cells.sum(axis=(1, 3)) // 4).astype(np.uint8).tobytes()
