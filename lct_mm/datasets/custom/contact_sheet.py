"""A contact sheet of a dataset, with its labels drawn on."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Polygon, Rectangle

from ...errors import InputError
from ...files import atomic_write
from ..formats.annotations import Sample
from ..formats.mask_folders import in_colour, read_mask
from ..images import read_image
from .statistics import DatasetStatistics

PICTURES, COLUMNS, LEGEND_COLUMNS = 16, 4, 6
COLOURS = np.array(matplotlib.colormaps['tab20'](np.r_[0:20:2, 1:20:2]))


def draw_contact_sheet(stats: DatasetStatistics, path: Path) -> None:
    items = stats.annotations.items
    count = min(PICTURES, len(items))
    chosen = [items[index * len(items) // count] for index in range(count)]
    rows = math.ceil(count / COLUMNS)
    with matplotlib.rc_context({'text.parse_math': False}):  # such as a `$` in a class name
        figure = Figure((3.2 * COLUMNS, 2.7 * rows + 0.6), layout='constrained')
        shown: set[int] = set()
        for place, item in enumerate(chosen, 1):
            axes = figure.add_subplot(rows, COLUMNS, place, xticks=[], yticks=[])
            whole = [each.name for each in item.instances if each.box is None]
            axes.set_title(': '.join([*whole, f'{item.image.name[-28:]} ({item.split})']), size=8)
            with suppress(InputError):  # the report names it
                shown |= _draw(axes, item, stats)
        if shown:
            patches = [Patch(color=tuple(_colour(label))) for label in sorted(shown)]
            names = [stats.classes[label] for label in sorted(shown)]
            figure.legend(patches, names, loc='outside lower center', ncols=LEGEND_COLUMNS)
        with atomic_write(path) as partial:
            figure.savefig(partial, format=path.suffix[1:])


def _draw(axes: Any, item: Sample, stats: DatasetStatistics) -> set[int]:
    """Returns the labels that it drew."""
    if item.mask:
        mask = read_mask(item.mask, stats.table, in_colour(stats.annotations.values))
        axes.imshow(read_image(item.image, (mask.shape[0], mask.shape[1]))[..., ::-1])
        known = mask < len(stats.classes)
        axes.imshow(_colour(mask) * np.where(known[..., None], (1, 1, 1, 0.55), 0))
        return set(np.unique(mask[known]).tolist())
    axes.imshow(read_image(item.image, item.size)[..., ::-1])
    axes.autoscale(False)
    labels = set()
    for each in item.instances:
        if each.box and each.name in stats.classes:
            labels.add(label := stats.classes.index(each.name))
            left, top, right, bottom = each.box
            colour = _colour(label)
            axes.add_patch(
                Rectangle((left, top), right - left, bottom - top, fill=False, ec=colour)
            )
            for polygon in each.outline if isinstance(each.outline, list) else ():
                axes.add_patch(Polygon(np.reshape(polygon, (-1, 2)), color=colour, alpha=0.35))
            if len(stats.classes) > len(COLOURS):  # colours repeat
                ground = dict(color=colour, pad=0.5)
                axes.text(left, top, each.name, size=6, bbox=ground, va='top', clip_on=True)
    return labels


def _colour(label: Any) -> np.ndarray:
    return COLOURS[label % len(COLOURS)]
