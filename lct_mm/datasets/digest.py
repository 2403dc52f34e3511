"""Tells whether a dataset's images and labels are still what they were."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..common.config_tree import sources

#: These keys tell where a sample lies, and not what it is.
PLACES = ('img_path', 'seg_map_path', 'xml_path', 'img_id', 'sample_idx')


def sample_digests(dataset: Any) -> list[bytes]:
    """Return a digest of each sample's labels, mask and image. Most images count by file size."""
    return [
        _digest(source.get_data_info(index))
        for source in sources(dataset)
        if hasattr(source, 'get_data_info')
        for index in range(len(source))
    ]


def _digest(info: Mapping[str, Any]) -> bytes:
    labels = {key: value for key, value in info.items() if key not in PLACES}
    digest = hashlib.sha256(repr(labels).encode())
    image, mask = (Path(info.get(key) or '') for key in ('img_path', 'seg_map_path'))
    if 'digest' not in info and image.is_file():
        digest.update(str(image.stat().st_size).encode())
    if mask.is_file():
        digest.update(mask.read_bytes())
    return digest.digest()
