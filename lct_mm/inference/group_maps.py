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
from ..models.layers.focus import FocusGroups, focus_groups, stretched
from .loading import TrainedModel

COLUMNS = 4


@dataclass(frozen=True)
class GroupMap:
    layer: str
    groups: int
    #: (height, width): the group that weighs each token most among those that hold it, or -1.
    owners: np.ndarray

    @property
    def coverage(self) -> float:
        return float((self.owners >= 0).mean())


def group_maps(trained: TrainedModel, size: tuple[int, int] | None) -> list[GroupMap]:
    """Each layer's groups for an input of ``size``, or else on W's own grid."""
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
        maps.append(GroupMap(title, layer.count, _owners(layer, *grid)))
    return maps


def _owners(layer: FocusGroups, height: int, width: int) -> np.ndarray:
    held = layer.members(height, width).table(height * width).unflatten(1, (height, width))
    weights = stretched(layer.focus_weight.detach(), (height, width))[: len(held)]
    owners = weights.masked_fill(~held, -torch.inf).argmax(dim=0)
    return owners.masked_fill(~held.any(dim=0), -1).numpy()


def draw_group_maps(maps: list[GroupMap], path: Path) -> None:
    height, width = maps[0].owners.shape
    rows, aspect = math.ceil(len(maps) / COLUMNS), min(max(height / width, 0.3), 2)
    figure = Figure((3 * COLUMNS, rows * (3 * aspect + 0.5) + 0.3), layout='constrained')
    figure.supxlabel('Tokens of one colour attend together. Black ones are in no group.')
    for index, each in enumerate(maps):
        axes = figure.add_subplot(rows, COLUMNS, index + 1, xticks=[], yticks=[])
        colours = colormaps['turbo'].with_extremes(bad='black')
        shades = np.ma.masked_where(each.owners < 0, 0.1 + 0.8 * (each.owners + 0.5) / each.groups)
        axes.imshow(shades, colours, vmin=0, vmax=1, interpolation='nearest')
        plural = 's' * (each.groups > 1)
        summary = f'{each.groups} group{plural}, {each.coverage:.1%} of tokens covered'
        axes.set_title(f'{each.layer}\n{summary}', fontsize=10)
    with atomic_write(path) as partial:
        figure.savefig(partial, format=path.suffix[1:])
