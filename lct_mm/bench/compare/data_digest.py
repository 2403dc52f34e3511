"""Tells whether a run's data is still what it was."""

import copy
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.registry import DATASETS, DefaultScope

from ... import console
from ...config_tree import sources
from ...errors import InputError, library_errors

#: What tells where a sample lies, and not what it is.
PLACES = ('img_path', 'seg_map_path', 'xml_path', 'img_id', 'sample_idx')


def data_digest(cfg: Config, split: str) -> str:
    """Of a split's labels, masks and images. An image without a digest counts by its length."""
    samples = []
    try:
        with (
            DefaultScope.overwrite_default_scope(cfg.get('default_scope')),
            library_errors(f'The {split} set cannot be loaded', 'Check its config.'),
            console.silence(),
        ):
            for source in sources(cfg[f'{split}_dataloader']['dataset']):
                dataset = DATASETS.build(dict(copy.deepcopy(source), pipeline=[]))
                samples += [_digest(dataset.get_data_info(at)) for at in range(len(dataset))]
    except InputError:  # a run that needs the set says why, and a finished one trains no more
        return ''
    return hashlib.sha256(b''.join(sorted(samples))).hexdigest()


def _digest(info: Mapping[str, Any]) -> bytes:
    labels = {key: value for key, value in info.items() if key not in PLACES}
    digest = hashlib.sha256(repr(labels).encode())
    image, mask = (Path(info.get(key) or '') for key in ('img_path', 'seg_map_path'))
    if 'digest' not in info and image.is_file():
        digest.update(str(image.stat().st_size).encode())
    if mask.is_file():
        digest.update(mask.read_bytes())
    return digest.digest()
