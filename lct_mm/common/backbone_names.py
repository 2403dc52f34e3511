"""The backbones that commands take by name: this package's, and the peers compared with them."""

from typing import Any

SIZES = ('tiny', 'small', 'base')

#: Maps each of our backbones' names to its registered type and its ``arch``.
BACKBONES = {
    **{f'lct_{arch}': ('LcT', arch) for arch in SIZES},
    **{f'focus_lct_{arch}': ('FocusLcT', arch) for arch in SIZES},
    'focus_swin_tiny': ('FocusSwin', 'tiny'),
}

#: The names of the weights that come with the package: ImageNet classifiers, and COCO detectors.
SHIPPED_CLASSIFIERS = tuple(f'lct_{arch}' for arch in SIZES)
SHIPPED_DETECTORS = ('ssdlite_lct_tiny',)
SHIPPED_WEIGHTS = (*SHIPPED_CLASSIFIERS, *SHIPPED_DETECTORS)

#: The ImageNet weights that each backbone starts from.
DEFAULT_WEIGHTS = {
    **{f'{model}_{arch}': f'lct_{arch}' for model in ('lct', 'focus_lct') for arch in SIZES},
    'focus_swin_tiny': 'swin_tiny',
    'mobilenet_v2': 'mobilenet_v2',
}

#: As the checkpoint in ``init_cfg``, this selects the backbone's default weights, if it has any.
AUTO = 'auto'


#: The configs of mmpretrain's backbones that LcT is compared with. Their outputs have strides 4 to
#: 32.
PEERS: dict[str, dict[str, Any]] = {
    **{
        f'mobilevit_{size}': dict(type='mmpretrain.MobileViT', arch=arch, out_indices=(1, 2, 3, 4))
        for size, arch in (('xxs', 'xx_small'), ('xs', 'x_small'), ('s', 'small'))
    },
    'mobilenet_v2': dict(type='mmpretrain.MobileNetV2', out_indices=(1, 2, 4, 7)),
}

#: The prefix that marks a name as one of timm's models, as in ``timm:resnet18``.
TIMM_PREFIX = 'timm:'


#: mmpretrain's classifiers that `benchmark` takes: each one's config and input side.
MMPRETRAIN_PEERS = {
    'mobilevit_xxs': ('mobilevit/mobilevit-xxsmall_8xb128_in1k', 256),
    'mobilevit_xs': ('mobilevit/mobilevit-xsmall_8xb128_in1k', 256),
    'mobilevit_s': ('mobilevit/mobilevit-small_8xb128_in1k', 256),
    'mobilenet_v2': ('mobilenet_v2/mobilenet-v2_8xb32_in1k', 224),
    't2t_vit_t_14': ('t2t_vit/t2t-vit-t-14_8xb64_in1k', 224),
    'edgenext_xxs': ('edgenext/edgenext-xxsmall_8xb256_in1k', 256),
    'edgenext_xs': ('edgenext/edgenext-xsmall_8xb256_in1k', 256),
    'edgenext_s': ('edgenext/edgenext-small_8xb256_in1k', 256),
}


#: timm's classifiers that `benchmark` takes: each one's extra arguments and input side.
TIMM_PEERS: dict[str, tuple[dict[str, Any], int]] = {
    **{name: ({}, 224) for name in ('pvt_v2_b0', 'pvt_v2_b1', 'coat_lite_tiny', 'coat_lite_mini')},
    'mobilenetv4_conv_small': ({}, 224),
    'mobilenetv4_conv_medium': ({}, 256),
    'mobilenetv4_hybrid_medium': ({}, 224),
    'convit_tiny': ({}, 224),
    # ConViT's `embed_dim` is the width of one head.
    'convit_tiny_plus': (dict(model_name='convit_tiny', embed_dim=64), 224),
    **{name: ({}, 256) for name in ('fastvit_t8', 'fastvit_t12')},
    **{name: ({}, 224) for name in ('repvit_m0_9', 'repvit_m1_1')},
}


#: Every name that `benchmark` takes as an ImageNet classifier.
CLASSIFIERS = (*BACKBONES, *MMPRETRAIN_PEERS, *TIMM_PEERS)
