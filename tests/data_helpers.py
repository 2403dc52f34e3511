"""Writes and reads small datasets of a user's own."""

import numpy as np
from PIL import Image

from lct_mm.datasets.custom.manifest import Request, read_manifest
from lct_mm.datasets.custom.split_record import SplitRecord
from lct_mm.datasets.formats import FORMATS
from lct_mm.datasets.formats.options import ReadOptions
from lct_mm.tasks import DETECTION


def picture(path, size=(40, 30)):
    """A different image for each path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(list(str(path).encode())).integers(256, size=(*size[::-1], 3))
    Image.fromarray(noise.astype(np.uint8)).save(path, 'PNG' if path.suffix == '.png' else 'JPEG')


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def opened(root, task=DETECTION, record=None, **flags):
    """The manifest that `new` reports on. ``task`` may be a format. A ``record`` is updated."""
    if isinstance(task, str):
        task, flags['format'] = FORMATS[task].task, task
    request = Request(root, task, ReadOptions(**flags), 'new')
    manifest = read_manifest(request, SplitRecord.read(record or root / 'no record'))
    if record:
        manifest.record.save(record)
    return manifest


def read(root, task=DETECTION, **options):
    """The manifest, if `new` accepts it."""
    manifest = opened(root, task, **options)
    for split in ('train', 'val'):
        manifest.check_usable(split, skip_faulty=False)
    return manifest


def names(manifest, split):
    return sorted(sample.image.name for sample in manifest.of(split))


def reported(manifest, *kinds):
    return [str(finding) for finding in manifest.findings if finding.kind in kinds]
