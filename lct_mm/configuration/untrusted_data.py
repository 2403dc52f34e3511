"""Decides whether the test set that an untrusted checkpoint describes is safe to read.

A safe test set reads images and labels inside one local folder, and writes nothing. Each known
setting has a rule for its value, and any other setting makes the test set unsafe.
"""

from collections.abc import Callable, Mapping
from pathlib import PureWindowsPath
from typing import Any

#: A rule returns True if a setting's value is safe.
Rule = Callable[[Any], bool]

DATASET_TYPES = (
    'LcTDataset',
    'LcTClassFolders',
    'LcTCocoSegDataset',
    'LcTVOCAugDataset',
    'CocoDataset',
    'XMLDataset',
    'CustomDataset',
    'ImageNet',
)
METRIC_TYPES = (
    'Accuracy',
    'SingleLabelMetric',
    'CocoMetric',
    'LcTCocoMetric',
    'VOCMetric',
    'IoUMetric',
)


def _leaves(value: Any) -> list[Any]:
    """Return the values inside nested dicts, lists and tuples, as a flat list."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for child in value for leaf in _leaves(child)]
    return [value]


def _are_numbers(value: Any) -> bool:
    """Return True if a value holds only numbers, booleans and None."""
    return all(leaf is None or isinstance(leaf, int | float) for leaf in _leaves(value))


def _are_options(value: Any) -> bool:
    """Return True if a value holds only strings and None.

    This rule is only for settings that the libraries compare with a fixed list of options.
    """
    return all(leaf is None or isinstance(leaf, str) for leaf in _leaves(value))


def _is_local_path(value: Any) -> bool:
    """Return True for a string that is neither a URL nor a Windows network share."""
    return isinstance(value, str) and '://' not in value and not value.startswith(('//', '\\\\'))


def _stay_in_folder(value: Any) -> bool:
    """Return True if each path in a value stays inside ``data_root`` when it is joined to it."""
    if not all(map(_is_local_path, _leaves(value))):
        return False
    # The paths are parsed by Windows' rules, because those cover both separators.
    paths = map(PureWindowsPath, _leaves(value))
    return not any(path.anchor or '..' in path.parts for path in paths)


def _is_metainfo(value: Any) -> bool:
    """Return True for a dict of lists or tuples. mmengine would open a string as a file or URL."""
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
    'ann_file': _stay_in_folder,
    'data_prefix': _stay_in_folder,
    'split': _stay_in_folder,
    'classes_from': _stay_in_folder,
    'labels': _stay_in_folder,
    'splits': _stay_in_folder,
    'test_mode': _are_numbers,
    'indices': _are_numbers,
    'filter_cfg': _are_numbers,
    'skip_faulty': _are_numbers,
    'mask_values': _are_numbers,
    'mask_threshold': _are_numbers,
    'ignore_label': _are_numbers,
    'as_masks': _are_numbers,
}
METRIC_RULES: dict[str, Rule] = {
    'type': lambda name: name in METRIC_TYPES,
    'items': _are_options,
    'average': _are_options,
    'metric': _are_options,
    'eval_mode': _are_options,
    'iou_metrics': _are_options,
    'topk': _are_numbers,
    'classwise': _are_numbers,
    'proposal_nums': _are_numbers,
    'iou_thrs': _are_numbers,
    'ignore_index': _are_numbers,
}


def is_safe_test_set(test_set: Any) -> bool:
    """Return True if ``dict(dataset=..., evaluator=[...])`` holds only known, safe settings."""
    match test_set:
        case {'dataset': dataset, 'evaluator': [_, *_] as metrics}:
            return (
                _obeys_rules(DATASET_RULES, dataset)
                and (dataset['type'] != 'CocoDataset' or isinstance(dataset.get('ann_file'), str))
                and all(_obeys_rules(METRIC_RULES, metric) for metric in metrics)
            )
    return False


def _obeys_rules(rules: Mapping[str, Rule], settings: Any) -> bool:
    """Return True for a dict with a ``type``, in which every setting has a rule and passes it."""
    return (
        isinstance(settings, Mapping)
        and 'type' in settings
        and all(name in rules and rules[name](value) for name, value in settings.items())
    )
