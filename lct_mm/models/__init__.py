"""The backbones and necks. Nothing here depends on the task."""

from .focus_lct import FocusLcT
from .focus_swin import FocusSwin
from .layers.focus import FocusGroupAttention
from .lct import LcT
from .neck import LcTPoolingNeck
from .timm_backbone import LcTTimmBackbone

__all__ = [
    'FocusGroupAttention',
    'FocusLcT',
    'FocusSwin',
    'LcT',
    'LcTPoolingNeck',
    'LcTTimmBackbone',
]
