"""Refuses the configs whose backbone cannot be swapped."""

from collections.abc import Mapping

from mmengine.registry import MODELS
from torch import nn

from ...common.config_tree import walk
from ...common.errors import InputError

#: The keys of a model's config that rule a swap out, with the reason for each group of keys.
UNSUITABLE_KEYS = {
    ('language_model', 'text_encoder', 'text_backbone', 'tokenizer'): (
        'it is a vision-language model, whose image features are tied to a text model'
    ),
    ('teacher_config', 'teacher_backbone'): (
        'it is distilled from a teacher that has its own backbone'
    ),
    ('shared_head',): "its RoI head is the old backbone's last stage",
}
#: The libraries' subpackages whose models rule a swap out, with the reason for each.
UNSUITABLE_PACKAGES = {
    'selfsup': 'it is a self-supervised method, which drives its backbone in a way of its own',
    'multimodal': 'it is a vision-language model, whose image features are tied to a text model',
}
#: A first convolution with at least this stride is taken for the patch embedding of a plain ViT.
MIN_VIT_PATCH_SIZE = 8


class UnsuitableError(InputError):
    """Raised for a config whose backbone cannot be swapped. ``reason`` says why."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f'The backbone of this config cannot be swapped: {reason}. '
            'Start from a config with a pyramid backbone, such as a ResNet.'
        )
        self.reason = reason


def check_model(model: Mapping) -> None:
    """Raise ``UnsuitableError`` if a model's config shows that its backbone cannot be swapped."""
    keys = {key for node in walk(model) for key, value in node.items() if value is not None}
    for names, reason in UNSUITABLE_KEYS.items():
        if keys.intersection(names):
            raise UnsuitableError(reason)
    if not isinstance(model.get('backbone'), Mapping):
        raise UnsuitableError('it has no model.backbone')
    with MODELS.switch_scope_and_registry(None) as registry:
        module = getattr(registry.get(model['type']), '__module__', '')
    for package, reason in UNSUITABLE_PACKAGES.items():
        if package in module.split('.'):
            raise UnsuitableError(reason)
    if 'backbone_cfg' in model['backbone']:
        raise backbone_is_method_error(model['backbone'], 'wraps another backbone')


def check_not_plain_vit(cfg: Mapping, backbone: nn.Module) -> None:
    """Raise ``UnsuitableError`` if a backbone embeds large patches or has a class token."""
    convs = (module for module in backbone.modules() if isinstance(module, nn.Conv2d))
    first_conv = next(convs, None)
    embeds_patches = first_conv is not None and first_conv.stride[0] >= MIN_VIT_PATCH_SIZE
    if embeds_patches or any('cls_token' in name for name, _ in backbone.named_parameters()):
        raise UnsuitableError(
            f'{cfg["type"]} is a plain ViT or its like, so what follows it expects tokens'
        )


def backbone_is_method_error(cfg: Mapping, evidence: str) -> UnsuitableError:
    """Return the error for a backbone that is itself the config's method, not a feature pyramid.

    ``evidence`` follows the backbone's type in the message, such as ``'wraps another backbone'``.
    """
    return UnsuitableError(f'the backbone is the method ({cfg["type"]} {evidence})')
