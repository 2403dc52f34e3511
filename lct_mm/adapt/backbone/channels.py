"""Updates the input channels of the necks and heads to match a new backbone."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...common.config_tree import KeyPath
from ...configuration.editor import ConfigEditor
from .shapes import FeatureMap, neck_outputs, without_weights

REASON = 'the channels that it is now given'


def update_channels(
    editor: ConfigEditor, old_maps: Sequence[FeatureMap], new_maps: Sequence[FeatureMap]
) -> None:
    """Update the input channels of each neck in turn, and then of the heads.

    The update stops at the first neck whose output is unchanged or cannot be measured.

    Args:
        editor: The editor of the config.
        old_maps: The outputs of the old backbone.
        new_maps: The outputs of the new backbone.
    """
    neck = editor.get(('model', 'neck'))
    neck_paths: list[KeyPath]
    if not neck:
        neck_paths = []
    elif isinstance(neck, Mapping):
        neck_paths = [('model', 'neck')]
    else:
        neck_paths = [('model', 'neck', index) for index in range(len(neck))]
    if old_maps[-1].stride is None:
        new_maps = _restore_pooling(editor, old_maps, new_maps)
    for path in neck_paths:
        old_outputs = neck_outputs(without_weights(editor.get(path)), old_maps)
        _update_part(editor, path, old_maps, new_maps)
        new_outputs = neck_outputs(without_weights(editor.get(path)), new_maps)
        if old_outputs is None or new_outputs is None or old_outputs == new_outputs:
            return
        old_maps, new_maps = old_outputs, new_outputs
    for name in list(editor.cfg.model):
        if name.endswith('head'):
            _update_part(editor, ('model', name), old_maps, new_maps)


def use_plain_pooling_neck(editor: ConfigEditor, last_map: FeatureMap) -> None:
    """Replace an ``LcTPoolingNeck`` by global average pooling, and update the head's channels.

    That neck expands the channels, which other authors' backbones do in their own last layer.
    """
    if 'LcTPoolingNeck' in str(editor.get(('model', 'neck'))):
        editor.set(('model', 'neck'), dict(type='GlobalAveragePooling'), 'as it was published')
        editor.set(('model', 'head', 'in_channels'), last_map.channels, REASON)


def _restore_pooling(
    editor: ConfigEditor, old_maps: Sequence[FeatureMap], new_maps: Sequence[FeatureMap]
) -> list[FeatureMap]:
    """Move the pooling, and any classifier, that the old backbone held into the neck and head.

    Returns:
        The new backbone's outputs after pooling.
    """
    pooled = [FeatureMap(feature_map.channels, None) for feature_map in new_maps]
    if neck := editor.get(('model', 'neck')):
        if 'Pooling' in str(neck):
            return pooled
    else:
        reason = 'the old backbone pooled its own map'
        editor.set(('model', 'neck'), dict(type='GlobalAveragePooling'), reason)
    head = editor.get(('model', 'head'), {})
    # These heads have no linear layer, so the old backbone's outputs were the class scores.
    if head.get('type') in ('ClsHead', 'MultiLabelClsHead'):
        linear = dict(
            type=head['type'].replace('ClsHead', 'LinearClsHead'),
            num_classes=old_maps[-1].channels,
            in_channels=new_maps[-1].channels,
        )
        editor.set(('model', 'head'), {**head, **linear}, 'the old backbone held the classifier')
    return pooled


def _update_part(
    editor: ConfigEditor,
    part: KeyPath,
    old_maps: Sequence[FeatureMap],
    new_maps: Sequence[FeatureMap],
) -> None:
    """Update the channel settings of one neck or head, whose inputs change to ``new_maps``."""
    old_channels = [feature_map.channels for feature_map in old_maps]
    new_channels = [feature_map.channels for feature_map in new_maps]
    nodes = list(editor.nodes(part))
    # In mmseg, only the dicts with an `in_index` read the feature maps.
    indexed_nodes = [(path, node) for path, node in nodes if 'in_index' in node]
    for path, node in indexed_nodes or nodes:
        for key, old_value in list(node.items()):
            value: Any
            if key == 'in_channels' and 'in_index' in node:
                if isinstance(node['in_index'], int):
                    value = new_channels[node['in_index']]
                else:
                    value = [new_channels[index] for index in node['in_index']]
            elif _is_input_channels_key(path, key):
                value = _map_channels(old_value, old_channels, new_channels)
            elif key == 'out_channels' and node.get('type') == 'SSDNeck':
                # SSDNeck passes its inputs through, and appends its extra levels.
                value = [*new_channels, *old_value[len(new_channels) :]]
            else:
                continue
            old_type = type(node[key])
            if old_type in (list, tuple):
                value = old_type(value)
            editor.set((*path, key), value, REASON)


def _is_input_channels_key(path: KeyPath, key: str) -> bool:
    """Return True if a setting of the dict at ``path`` must equal the channels of its input."""
    # An RoI extractor keeps the channels of its input, and calls them `out_channels`.
    is_extractor_output = str(path[-1]).endswith('roi_extractor') and key == 'out_channels'
    return is_extractor_output or 'in_channel' in key


def _map_channels(value: Any, old_channels: list[int], new_channels: list[int]) -> Any:
    """Return a channel setting with the old channel counts replaced by the new ones.

    A list of all the old counts, forwards or backwards, is replaced by position. Otherwise each
    number is looked up among the old counts, and is kept if it is not one of them.
    """
    if not isinstance(value, list | tuple):
        return dict(zip(old_channels, new_channels, strict=True)).get(value, value)
    if list(value) == old_channels:
        return new_channels
    if list(value) == old_channels[::-1]:
        return new_channels[::-1]
    return [_map_channels(count, old_channels, new_channels) for count in value]
