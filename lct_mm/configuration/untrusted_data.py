"""Decides which descriptions of a test set a stranger's checkpoint may hold.

A safe test set reads images and labels inside one local folder, and writes nothing. Each known
setting has a rule for its value, and any other setting makes the test set unsafe.
"""

from collections.abc import Callable, Mapping
from pathlib import PureWindowsPath
from typing import Any

Rule = Callable[[Any], bool]

DATASET_TYPES = (
    *('LcTDataset', 'LcTClassFolders', 'LcTCocoSegDataset', 'LcTVOCAugDataset'),
    *('CocoDataset', 'XMLDataset', 'CustomDataset', 'ImageNet'),
)
METRIC_TYPES = (
    *('Accuracy', 'SingleLabelMetric', 'CocoMetric', 'LcTCocoMetric', 'VOCMetric', 'IoUMetric'),
)


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for child in value for leaf in _leaves(child)]
    return [value]


def _are_numbers(value: Any) -> bool:
    return all(leaf is None or isinstance(leaf, int | float) for leaf in _leaves(value))


def _are_options(value: Any) -> bool:
    """Check a setting that the libraries only compare with a fixed list of options."""
    return all(leaf is None or isinstance(leaf, str) for leaf in _leaves(value))


def _is_local_path(value: Any) -> bool:
    """Return False for a URL, and for a Windows network share."""
    return isinstance(value, str) and '://' not in value and not value.startswith(('//', '\\\\'))


def _stay_in_folder(value: Any) -> bool:
    """Check paths that are joined to ``data_root``. Windows' rules cover both separators."""
    if not all(map(_is_local_path, _leaves(value))):
        return False
    paths = map(PureWindowsPath, _leaves(value))
    return not any(path.anchor or '..' in path.parts for path in paths)


def _is_metainfo(value: Any) -> bool:
    """mmengine opens any value that is a string as a file or URL, so each must be a list."""
    return isinstance(value, Mapping) and all(
        isinstance(entry, list | tuple) for entry in value.values()
    )


DATASET_RULES: dict[str, Rule] = {
    'type': lambda name: name in DATASET_TYPES,
    'data_root': _is_local_path,
    'metainfo': _is_metainfo,
    'format': _are_options,
    'columns': _are_options,
    'split_file': lambda path: _is_local_path(path) and path.endswith('.json'),
    **dict.fromkeys(
        ('ann_file', 'data_prefix', 'split', 'classes_from', 'labels', 'splits'), _stay_in_folder
    ),
    **dict.fromkeys(('test_mode', 'indices', 'filter_cfg', 'skip_faulty'), _are_numbers),
    **dict.fromkeys(('mask_values', 'mask_threshold', 'ignore_label', 'as_masks'), _are_numbers),
}
METRIC_RULES: dict[str, Rule] = {
    'type': lambda name: name in METRIC_TYPES,
    **dict.fromkeys(('items', 'average', 'metric', 'eval_mode', 'iou_metrics'), _are_options),
    **dict.fromkeys(
        ('topk', 'classwise', 'proposal_nums', 'iou_thrs', 'ignore_index'), _are_numbers
    ),
}


def is_safe_test_set(test_set: Any) -> bool:
    """Return True if ``dict(dataset=..., evaluator=[...])`` holds only known, safe settings."""
    match test_set:
        case {'dataset': dataset, 'evaluator': [_, *_] as metrics}:
            return (
                _follows(DATASET_RULES, dataset)
                and (dataset['type'] != 'CocoDataset' or isinstance(dataset.get('ann_file'), str))
                and all(_follows(METRIC_RULES, metric) for metric in metrics)
            )
    return False


def _follows(rules: Mapping[str, Rule], settings: Any) -> bool:
    return (
        isinstance(settings, Mapping)
        and 'type' in settings
        and all(name in rules and rules[name](value) for name, value in settings.items())
    )
