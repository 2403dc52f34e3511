"""A contact sheet of a dataset, with its labels drawn on."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Polygon, Rectangle

from ...common.errors import InputError
from ...common.files import atomic_write
from ...common.fonts import DEFAULT_FONT, find_font
from ..formats.records import Sample
from ..image_reader import ImageReader
from . import painting
from .manifest import Manifest

PICTURES, COLUMNS, LEGEND_COLUMNS = 16, 4, 6
#: The longest side at which an image is decoded for its place.
SIDE = 640
COLOURS = np.array(matplotlib.colormaps['tab20'](np.r_[0:20:2, 1:20:2]))


def draw_contact_sheet(manifest: Manifest, path: Path) -> None:
    items = manifest.samples
    count = min(PICTURES, len(items))
    chosen = [items[index * len(items) // count] for index in range(count)]
    rows = math.ceil(count / COLUMNS)
    with matplotlib.rc_context({'text.parse_math': False}):  # such as a `$` in a class name
        figure = Figure((3.2 * COLUMNS, 2.7 * rows + 0.6), layout='constrained')
        shown: set[int] = set()
        for place, item in enumerate(chosen, 1):
            axes = figure.add_subplot(rows, COLUMNS, place, xticks=[], yticks=[])
            whole = [_caption(each.name, manifest) for each in item.instances if not each.box]
            name = ''.join(each if _is_legible(each) else '?' for each in item.image.name[-28:])
            axes.set_title(': '.join([*whole, f'{name} ({item.split})']), size=8)
            with suppress(InputError):  # the report names it
                shown |= _draw(axes, item, manifest)
        if shown:
            patches = [Patch(color=tuple(_colour(label))) for label in sorted(shown)]
            names = [_caption(manifest.classes[label], manifest) for label in sorted(shown)]
            figure.legend(patches, names, loc='outside lower center', ncols=LEGEND_COLUMNS)
        with atomic_write(path) as partial:
            figure.savefig(partial, format=path.suffix[1:])


def _draw(axes: Any, item: Sample, manifest: Manifest) -> set[int]:
    """Returns the labels that it drew."""
    height, width = item.size or (0, 0)
    extent = (0, width, height, 0)
    bgr = ImageReader(pixel_range=manifest.pixel_range).view(item.image, item.size, SIDE)
    axes.imshow(bgr[..., ::-1], extent=extent)
    if (mask := read_labels(item, manifest, math.ceil(max(height, width) / SIDE))) is not None:
        known = mask < len(manifest.classes)
        axes.imshow(_colour(mask) * np.where(known[..., None], (1, 1, 1, 0.55), 0), extent=extent)
        return set(np.unique(mask[known]).tolist())
    axes.autoscale(False)
    labels = set()
    for each in item.instances:
        if each.box and each.name in manifest.classes:
            labels.add(label := manifest.classes.index(each.name))
            left, top, right, bottom = each.box
            colour = _colour(label)
            axes.add_patch(
                Rectangle((left, top), right - left, bottom - top, fill=False, ec=colour)
            )
            for polygon in each.outline if isinstance(each.outline, list) else ():
                axes.add_patch(Polygon(np.reshape(polygon, (-1, 2)), color=colour, alpha=0.35))
            if len(manifest.classes) > len(COLOURS):  # colours repeat
                ground = dict(color=colour, pad=0.5)
                caption = _caption(each.name, manifest)
                axes.text(left, top, caption, size=6, bbox=ground, va='top', clip_on=True)
    return labels


def read_labels(sample: Sample, manifest: Manifest, step: int = 1) -> np.ndarray | None:
    """Return the class number of each ``step``-th pixel of a sample that is for a segmenter."""
    if sample.mask:
        return manifest.code.read(sample.mask, step)
    if not (manifest.paints and sample.size):
        return None
    numbers = {name: label for label, name in enumerate(manifest.classes)}
    mask = painting.paint(painting.regions(sample, numbers), sample.size, sample.image)
    return mask[::step, ::step]


def _caption(name: str, manifest: Manifest) -> str:
    """A name that the font cannot draw gives way to its number in the report's table."""
    if _is_legible(name) or name not in manifest.classes:
        return name
    return f'#{manifest.classes.index(name)}'


def _is_legible(text: str) -> bool:
    return find_font(text) == DEFAULT_FONT


def _colour(label: Any) -> np.ndarray:
    return COLOURS[label % len(COLOURS)]
