"""What a stranger's checkpoint may ask to have built.

mmengine imports any dotted type name, and mmcv passes the type of an NMS to ``eval``. So every
type must be registered already, and no other text may be a path, an address or an expression.
"""

import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..tasks import TASKS
from ..upstream import LIBRARIES, installed
from ..upstream.registries import find_registered

WORD = re.compile(r'[\w+ -]*', re.ASCII)
#: Types that are looked up in `mmcv.ops`, and not in a registry.
MMCV_OPS = ('nms', 'soft_nms', 'RoIAlign', 'RoIPool', 'SimpleRoIAlign')
#: Registered types that load other files, which may hold code.
LOADS_FILES = re.compile(r'hugging|timm|multimodal|language|vlfusion|glip|grounding|kd_|tracking')

DATASET_TYPES = (
    *('LcTDataset', 'LcTClassFolders', 'LcTCocoSegDataset', 'LcTVOCAugDataset'),
    *('CocoDataset', 'XMLDataset', 'CustomDataset', 'ImageNet'),
)
DATASET_PATHS = ('ann_file', 'data_prefix', 'split', 'classes_from', 'labels')
DATASET_KEYS = (
    *('type', 'data_root', 'metainfo', 'test_mode', 'indices', 'filter_cfg'),
    *('format', 'mask_values', 'ignore_label', 'as_masks', 'splits', 'split_file', *DATASET_PATHS),
    *('mask_threshold', 'skip_faulty'),
)
METRIC_TYPES = ('Accuracy', 'SingleLabelMetric', 'CocoMetric', 'VOCMetric', 'IoUMetric')
METRIC_KEYS = (
    *('type', 'topk', 'items', 'average', 'metric', 'classwise', 'proposal_nums', 'iou_thrs'),
    *('eval_mode', 'iou_metrics', 'ignore_index'),
)


def check_spec(spec: Any, source: str | Path) -> None:
    if fault := _spec_fault(spec):
        raise InputError(
            f'{source} cannot be opened alone: {fault}. If you trust its config, give that before '
            'the checkpoint.'
        )


def is_safe_test_set(test_set: Any) -> bool:
    """Whether it only reads images and labels inside one local folder, and writes nothing."""
    match test_set:
        case {'dataset': {'type': kind} as dataset, 'evaluator': [_, *_] as metrics}:
            paths = list(_texts([dataset.get(key) for key in DATASET_PATHS]))
            return (
                kind in DATASET_TYPES
                and all(key in DATASET_KEYS for key in dataset)
                and (kind != 'CocoDataset' or 'ann_file' in dataset)
                and not any('://' in text for text in _texts([paths, dataset.get('data_root')]))
                and not any(Path(text).is_absolute() for text in paths)
                and all(map(_is_safe_metric, metrics))
            )
    return False


def _is_safe_metric(metric: Any) -> bool:
    known = isinstance(metric, Mapping) and metric.get('type') in METRIC_TYPES
    return known and all(key in METRIC_KEYS for key in metric)


def _spec_fault(spec: Any) -> str | None:
    match spec:
        case {'library': str(library), 'model': {} as model, 'pipeline': [*steps]} if (
            library in TASKS
        ):
            if not installed(library):
                return f'it needs {library}, which is not installed'
            if spec.get('test_set') and not is_safe_test_set(spec['test_set']):
                return 'its test set is of a kind that could open other files'
            faults = [*_faults(model, library, ('MODELS', 'TASK_UTILS', 'BATCH_AUGMENTS'))]
            faults += _faults(steps, library, ('TRANSFORMS',))
            return next(iter(faults), None)
    return 'its description of the model is damaged'


def _faults(node: Any, scope: str, registries: tuple[str, ...]) -> Iterator[str]:
    if isinstance(node, Mapping):
        if (scope := node.get('_scope_', scope)) not in LIBRARIES:
            yield f'it names the library {_quoted(scope)}'
            return
        if 'type' in node and not _is_allowed_type(node['type'], scope, registries):
            yield f'it names {_quoted(node["type"])}, which is no registered model or transform'
        if isinstance(kind := node.get('type'), str) and '.' in kind:  # its parts are built there
            scope = next((each for each in LIBRARIES if kind.startswith(f'{each}.')), scope)
        for key in (key for key in node if key != 'type'):
            yield from _faults([key, node[key]], scope, registries)
    elif isinstance(node, list | tuple):
        for each in node:
            yield from _faults(each, scope, registries)
    elif not (node is None or isinstance(node, int | float) or _is_word(node)):
        yield f'it holds {_quoted(node)}, which is no plain setting'


def _is_allowed_type(name: Any, scope: str, registries: tuple[str, ...]) -> bool:
    if not isinstance(name, str) or name in MMCV_OPS:
        return isinstance(name, str)
    library, _, name = name.rpartition('.')
    if (library := library or scope) not in LIBRARIES or not installed(library):
        return False
    module = import_module(f'{library}.registry')
    found = (find_registered(getattr(module, each, None), name) for each in registries)
    kind = next(filter(None, found), None)
    return kind is not None and not LOADS_FILES.search(getattr(kind, '__module__', ''))


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and bool(WORD.fullmatch(value))


def _texts(node: Any) -> Iterator[str]:
    if isinstance(node, Mapping | list | tuple):
        for each in node.values() if isinstance(node, Mapping) else node:
            yield from _texts(each)
    elif node is not None:
        yield str(node)


def _quoted(value: Any) -> str:
    return repr(value)[:60]
