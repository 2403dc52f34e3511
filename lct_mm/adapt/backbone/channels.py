"""Passes the new backbone's channels down, through the necks to the heads."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...common.config_tree import KeyPath
from ...configuration.editor import ConfigEditor
from .shapes import FeatureMap, neck_outputs, without_weights

REASON = 'the channels that it is now given'


def rewire(editor: ConfigEditor, old: Sequence[FeatureMap], new: Sequence[FeatureMap]) -> None:
    """Rewrite each part for its new input, until some neck gives what it always gave."""
    neck = editor.get(('model', 'neck'))
    necks: list[KeyPath] = [('model', 'neck')] if neck else []
    if neck and not isinstance(neck, Mapping):
        necks = [('model', 'neck', index) for index in range(len(neck))]
    if old[-1].stride is None:
        new = _pool(editor, old, new)
    for path in necks:
        before = neck_outputs(without_weights(editor.get(path)), old)
        _rewrite(editor, path, old, new)
        after = neck_outputs(without_weights(editor.get(path)), new)
        if before is None or after is None or before == after:
            return
        old, new = before, after
    for name in list(editor.cfg.model):
        if name.endswith('head'):
            _rewrite(editor, ('model', name), old, new)


def drop_expansion(editor: ConfigEditor, last: FeatureMap) -> None:
    """Take away LcT's classifier neck, for a backbone that ends in such a layer of its own."""
    if 'LcTPoolingNeck' in str(editor.get(('model', 'neck'))):
        editor.set(('model', 'neck'), dict(type='GlobalAveragePooling'), 'as it was published')
        editor.set(('model', 'head', 'in_channels'), last.channels, REASON)


def _pool(
    editor: ConfigEditor, old: Sequence[FeatureMap], new: Sequence[FeatureMap]
) -> list[FeatureMap]:
    """Take over what a classifier's backbone did beyond making maps."""
    if neck := editor.get(('model', 'neck')):
        if 'Pooling' in str(neck):
            return [FeatureMap(each.channels, None) for each in new]
    else:
        reason = 'the old backbone pooled its own map'
        editor.set(('model', 'neck'), dict(type='GlobalAveragePooling'), reason)
    head = editor.get(('model', 'head'), {})
    if head.get('type') in ('ClsHead', 'MultiLabelClsHead'):
        linear = dict(
            type=head['type'].replace('ClsHead', 'LinearClsHead'),
            num_classes=old[-1].channels,
            in_channels=new[-1].channels,
        )
        editor.set(('model', 'head'), {**head, **linear}, 'the old backbone held the classifier')
    return [FeatureMap(each.channels, None) for each in new]


def _rewrite(
    editor: ConfigEditor, part: KeyPath, old: Sequence[FeatureMap], new: Sequence[FeatureMap]
) -> None:
    before, after = ([each.channels for each in maps] for maps in (old, new))
    nodes = list(editor.nodes(part))
    # In mmseg, exactly the dicts with an `in_index` read the maps.
    for path, node in [each for each in nodes if 'in_index' in each[1]] or nodes:
        for key, value in list(node.items()):
            if key == 'in_channels' and 'in_index' in node:
                index = node['in_index']
                value = after[index] if isinstance(index, int) else [after[i] for i in index]
            elif _names_an_input(path, key):
                value = _translated(value, before, after)
            elif key == 'out_channels' and node.get('type') == 'SSDNeck':  # it passes them through
                value = [*after, *value[len(after) :]]
            else:
                continue
            kind = type(node[key])
            editor.set((*path, key), kind(value) if kind in (list, tuple) else value, REASON)


def _names_an_input(path: KeyPath, key: str) -> bool:
    extracts = str(path[-1]).endswith('roi_extractor') and key == 'out_channels'
    return extracts or 'in_channel' in key


def _translated(value: Any, before: list[int], after: list[int]) -> Any:
    """By position where the value lists all the maps, and otherwise by the number itself."""
    if not isinstance(value, list | tuple):
        return dict(zip(before, after, strict=True)).get(value, value)
    if list(value) == before:
        return after
    if list(value) == before[::-1]:
        return after[::-1]
    return [_translated(each, before, after) for each in value]
