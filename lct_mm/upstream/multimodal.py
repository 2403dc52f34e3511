"""Keeps mmpretrain importable when transformers 5 is installed.

Its vision-language models then fail to import. That breaks ``mmpretrain.models``, and also
``mmdet.models``, which imports it.
"""

from importlib.metadata import version
from typing import Any

from mmengine.utils import digit_version


def repair(dependency: Any) -> None:
    """Switch off mmpretrain's vision-language models if transformers 5 or later is installed."""
    if dependency.WITH_MULTIMODAL and digit_version(version('transformers'))[0] >= 5:
        dependency.WITH_MULTIMODAL = False
