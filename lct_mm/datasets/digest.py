"""Hashes a dataset's samples, to detect whether its images or labels have changed."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..common.config_tree import leaf_datasets

#: The keys that give a sample's location, and not its content. They are not hashed.
LOCATION_KEYS = ('img_path', 'seg_map_path', 'xml_path', 'img_id', 'sample_idx')


def sample_digests(dataset: Any) -> list[bytes]:
    """Return a hash of each sample's labels, mask and image.

    To save time, an image contributes only its file size, unless the dataset has its digest.
    """
    return [
        _digest(source.get_data_info(index))
        for source in leaf_datasets(dataset)
        if hasattr(source, 'get_data_info')
        for index in range(len(source))
    ]


def _digest(info: Mapping[str, Any]) -> bytes:
    """Return the hash of one sample's labels, mask file and image size or digest."""
    labels = {key: value for key, value in info.items() if key not in LOCATION_KEYS}
    digest = hashlib.sha256(repr(labels).encode())
    image, mask = (Path(info.get(key) or '') for key in ('img_path', 'seg_map_path'))
    if 'digest' not in info and image.is_file():
        digest.update(str(image.stat().st_size).encode())
    if mask.is_file():
        digest.update(mask.read_bytes())
    return digest.digest()
