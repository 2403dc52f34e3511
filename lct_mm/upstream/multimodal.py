"""mmpretrain's vision-language models fail to import beside transformers 5.

They take ``mmpretrain.models`` down with them, and ``mmdet.models``, which imports it.
"""

from importlib.metadata import version

from mmengine.utils import digit_version


def repair() -> None:
    from mmpretrain.utils import dependency

    if dependency.WITH_MULTIMODAL and digit_version(version('transformers'))[0] >= 5:
        dependency.WITH_MULTIMODAL = False
