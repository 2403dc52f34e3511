"""Decides whether the model that an untrusted checkpoint describes is safe to build.

mmengine imports any unknown type name as a module, mmcv passes the type of an NMS to ``eval``,
and many types open a file or URL that a setting names. So everything here is an allow-list: the
packages that a type may come from, and the settings that may hold text.
"""

import inspect
import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from ..common.errors import InputError
from ..tasks import TASKS
from ..upstream import LIBRARIES, installed
from ..upstream.registries import find_registered

#: The text that a setting may hold. Without dots, slashes and colons, it is no path or URL.
PLAIN_TEXT = re.compile(r'[\w+ -]*', re.ASCII)
#: The registries in which the types of a model's parts are looked up.
MODEL_REGISTRIES = ('MODELS', 'TASK_UTILS', 'BATCH_AUGMENTS')
#: Types that are looked up in `mmcv.ops`, and not in a registry.
MMCV_OPS = ('nms', 'soft_nms', 'RoIAlign', 'RoIPool', 'SimpleRoIAlign')
#: The modules that a type may be defined in: the layers, parts and transforms of vision models.
KNOWN_MODULES = re.compile(
    r"""
    (lct_mm | torch\.nn | mmengine\.(model|utils) | mmcv\.(cnn|ops|transforms)
    | mm(det|seg|pretrain)\.(datasets\.transforms | structures | models\.(
        assigners | backbones | classifiers | data_preprocessors? | decode_heads | dense_heads
        | detectors | heads | layers | losses | necks | peft | roi_heads | seg_heads | segmentors
        | task_modules | utils
    )))\b
    """,
    re.VERBOSE,
)
#: The settings whose value is the name of a type.
TYPE_SETTINGS = ('type', 'resize_type')
#: The other settings that may hold text. Each chooses among fixed options, and names no file.
TEXT_SETTINGS = frozenset(
    """
    _scope_ add_extra_convs aggregation algorithm_keys anchor_type approximate arch assignment
    attention attention_type backbone_arch backend bbox_norm_type bbox_reg_loss_type bias block
    bottleneck_type box_format box_type classes color_format color_type conv_bias covariance_type
    criterion crop_type direction edge ffn ffn_type flip_direction fusion_mode fusion_types
    graph_conv_type imdecode_backend input_key input_transform interpolate_mode interpolation
    iou_mode kernel keys log_scale loss_key loss_name loss_type meta_keys method mode
    order out_type padding_mode patch_pad pooling_type position predict_box_type psa_type
    query_scale_type readout_type reduction refine_type start stats_mode stdc_type style
    test_pad_mode transform_method upsample_mode
    """.split()  # noqa: SIM905
)


def check_spec(spec: Mapping[str, Any], source: str | Path) -> None:
    """Raise unless the model and pipeline in a checkpoint's spec are safe to build."""
    if fault := next(_spec_faults(spec), None):
        raise InputError(
            f'{source} cannot be opened alone: {fault}. If you trust its config, give that before '
            'the checkpoint.'
        )


def _spec_faults(spec: Mapping[str, Any]) -> Iterator[str]:
    """Yield each reason to refuse a spec, as a phrase for an error message."""
    match spec:
        case {'library': str(library), 'model': {} as model, 'pipeline': [*steps]} if (
            library in TASKS
        ):
            if not installed(library):
                yield f'it needs {library}, which is not installed'
            yield from _setting_faults('model', model, library, MODEL_REGISTRIES)
            yield from _setting_faults('pipeline', steps, library, ('TRANSFORMS',))
        case _:
            yield 'its description of the model is damaged'


def _setting_faults(
    setting: Any, value: Any, scope: str, registries: tuple[str, ...]
) -> Iterator[str]:
    """Yield each reason to refuse ``value``, or anything nested in it, as the value of ``setting``.

    Types are looked up in the ``registries`` of the library ``scope``.
    """
    if setting in TYPE_SETTINGS:
        yield from _type_faults(value, scope, registries)
    elif isinstance(value, Mapping):
        scope = value.get('_scope_', scope)
        if scope not in LIBRARIES:
            yield f'it names the library {_quoted(scope)}'
            return
        # The parts of a type such as `mmdet.FPN` are built in that type's library.
        library = str(value.get('type')).partition('.')[0]
        child_scope = library if library in LIBRARIES else scope
        for key, child in value.items():
            if (value.get('type'), key) == ('LcTTimmBackbone', 'model_name'):
                # This backbone accepts only a name in timm's registry, and downloads nothing.
                continue
            yield from _setting_faults(key, child, child_scope, registries)
    elif isinstance(value, list | tuple):
        for child in value:
            yield from _setting_faults(setting, child, scope, registries)
    elif isinstance(value, str):
        if setting not in TEXT_SETTINGS or not PLAIN_TEXT.fullmatch(value):
            yield f'its setting {_quoted(setting)} holds {_quoted(value)}, which could name a file'
    elif not (value is None or isinstance(value, int | float)):
        yield f'it holds {_quoted(value)}, which is no plain setting'


def _type_faults(name: Any, scope: str, registries: tuple[str, ...]) -> Iterator[str]:
    """Yield each reason to refuse a type: it is not allowed, or a default could name a file."""
    if name in MMCV_OPS:
        return
    found_type = _find_type(name, scope, registries) if isinstance(name, str) else None
    if found_type is None or not KNOWN_MODULES.match(found_type.__module__):
        yield f'it names {_quoted(name)}, which is no known model or transform'
        return
    # A default can name a file too, such as the language model that GLIP's head downloads.
    for setting, parameter in inspect.signature(found_type).parameters.items():
        if isinstance(parameter.default, str) and setting not in TEXT_SETTINGS:
            yield from _setting_faults(setting, parameter.default, scope, registries)


def _find_type(name: str, scope: str, registries: tuple[str, ...]) -> Any:
    """Return the class that is registered as ``name``, or None. The name is never imported."""
    library, _, name = name.rpartition('.')
    library = library or scope
    if library not in LIBRARIES or not installed(library):
        return None
    module = import_module(f'{library}.registry')
    for registry in registries:
        if found := find_registered(getattr(module, registry, None), name):
            # mmpretrain registers torchvision's transforms as `functools.partial` objects.
            return getattr(found, 'func', found)
    return None


def _quoted(value: Any) -> str:
    """Return a value's ``repr``, cut to a length that suits an error message."""
    return repr(value)[:60]
