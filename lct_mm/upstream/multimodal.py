"""mmpretrain's vision-language models fail to import beside transformers 5.

They take ``mmpretrain.models`` down with them, and ``mmdet.models``, which imports it.
"""

from importlib.metadata import version
from typing import Any

from mmengine.utils import digit_version


def repair(dependency: Any) -> None:
    if dependency.WITH_MULTIMODAL and digit_version(version('transformers'))[0] >= 5:
        dependency.WITH_MULTIMODAL = False
