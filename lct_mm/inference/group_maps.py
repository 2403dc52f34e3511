"""Pictures of a model's focus groups."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure

from ..common.errors import InputError
from ..common.files import atomic_write
from ..models.layers.focus import FocusGroups, focus_groups, resize_focus_weight
from .loading import TrainedModel

#: The number of layers that are drawn side by side.
COLUMNS = 4


@dataclass(frozen=True)
class GroupMap:
    """The focus group of each token in one attention layer."""

    #: The layer's title, such as ``'stage 2, block 1'``.
    layer: str
    group_count: int
    #: (height, width): each token's group, or -1 if it is in none. A token that is in several
    #: groups belongs to the group with the largest focus weight for it.
    owners: np.ndarray

    @property
    def coverage(self) -> float:
        """Return the fraction of tokens that are in at least one group."""
        return float((self.owners >= 0).mean())


def group_maps(trained: TrainedModel, size: tuple[int, int] | None) -> list[GroupMap]:
    """Return a map of the groups of each focus-group layer in the model's backbone.

    Args:
        trained: The model.
        size: The input image's height and width. With None, each layer's map has the size of its
            learned focus weights.
    """
    backbone = trained.build().get_submodule('backbone')
    if not (layers := focus_groups(backbone)):
        raise InputError(
            f'{type(backbone).__name__} has no focus groups. Give a FocusLcT or FocusSwin model.'
        )
    maps = []
    for name, layer in layers.items():
        stage, block = (int(part) for part in name.split('.') if part.isdigit())
        stride = backbone.strides[stage]
        grid = (math.ceil(size[0] / stride), math.ceil(size[1] / stride)) if size else layer.grid
        title = f'stage {stage + 1}, block {block + 1}'
        maps.append(GroupMap(title, layer.count, _token_owners(layer, *grid)))
    return maps


def _token_owners(layer: FocusGroups, height: int, width: int) -> np.ndarray:
    """Return :attr:`GroupMap.owners` for a layer on a grid of ``height`` × ``width`` tokens."""
    is_member = layer.members(height, width).table(height * width).unflatten(1, (height, width))
    weights = resize_focus_weight(layer.focus_weight.detach(), (height, width))[: len(is_member)]
    owners = weights.masked_fill(~is_member, -torch.inf).argmax(dim=0)
    return owners.masked_fill(~is_member.any(dim=0), -1).numpy()


def draw_group_maps(maps: list[GroupMap], path: Path) -> None:
    """Save one figure with a panel for each map, in the format that ``path``'s suffix names."""
    height, width = maps[0].owners.shape
    rows = math.ceil(len(maps) / COLUMNS)
    aspect = min(max(height / width, 0.3), 2)
    figure = Figure((3 * COLUMNS, rows * (3 * aspect + 0.5) + 0.3), layout='constrained')
    figure.supxlabel('Tokens of one colour attend together. Black ones are in no group.')
    for index, group_map in enumerate(maps):
        axes = figure.add_subplot(rows, COLUMNS, index + 1, xticks=[], yticks=[])
        colours = colormaps['turbo'].with_extremes(bad='black')
        owners, count = group_map.owners, group_map.group_count
        shades = np.ma.masked_where(owners < 0, 0.1 + 0.8 * (owners + 0.5) / count)
        axes.imshow(shades, colours, vmin=0, vmax=1, interpolation='nearest')
        noun = 'groups' if count > 1 else 'group'
        summary = f'{count} {noun}, {group_map.coverage:.1%} of tokens covered'
        axes.set_title(f'{group_map.layer}\n{summary}', fontsize=10)
    with atomic_write(path) as partial:
        figure.savefig(partial, format=path.suffix[1:])
