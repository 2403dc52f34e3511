"""Where swapping the backbone makes no sense."""

from collections.abc import Mapping

from mmengine.registry import MODELS
from torch import nn

from ...common.config_tree import walk
from ...common.errors import InputError

#: Keys of a model's config that rule a swap out.
UNSUITABLE_KEYS = {
    'language_model|text_encoder|text_backbone|tokenizer': (
        'it is a vision-language model, whose image features are tied to a text model'
    ),
    'teacher_config|teacher_backbone': 'it is distilled from a teacher that has its own backbone',
    'shared_head': "its RoI head is the old backbone's last stage",
}
UNSUITABLE_PACKAGES = {
    'selfsup': 'it is a self-supervised method, which drives its backbone in a way of its own',
    'multimodal': 'it is a vision-language model, whose image features are tied to a text model',
}
PLAIN_PATCH = 8


class UnsuitableError(InputError):
    """The config's backbone should stay."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f'The backbone of this config cannot be swapped: {reason}. '
            'Start from a config with a pyramid backbone, such as a ResNet.'
        )
        self.reason = reason


def check_model(model: Mapping) -> None:
    keys = {key for node in walk(model) for key, value in node.items() if value is not None}
    for names, reason in UNSUITABLE_KEYS.items():
        if keys.intersection(names.split('|')):
            raise UnsuitableError(reason)
    if not isinstance(model.get('backbone'), Mapping):
        raise UnsuitableError('it has no model.backbone')
    with MODELS.switch_scope_and_registry(None) as registry:
        module = getattr(registry.get(model['type']), '__module__', '')
    for package, reason in UNSUITABLE_PACKAGES.items():
        if package in module.split('.'):
            raise UnsuitableError(reason)
    if 'backbone_cfg' in model['backbone']:
        raise backbone_is_method(model['backbone'], 'wraps another backbone')


def check_backbone(cfg: Mapping, backbone: nn.Module) -> None:
    first = next((each for each in backbone.modules() if isinstance(each, nn.Conv2d)), None)
    patches = first is not None and first.stride[0] >= PLAIN_PATCH
    if patches or any('cls_token' in name for name, _ in backbone.named_parameters()):
        raise UnsuitableError(
            f'{cfg["type"]} is a plain ViT or its like, so what follows it expects tokens'
        )


def backbone_is_method(cfg: Mapping, evidence: str) -> UnsuitableError:
    return UnsuitableError(f'the backbone is the method ({cfg["type"]} {evidence})')
