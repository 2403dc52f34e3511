"""Draws a contact sheet: a grid of a dataset's images with their labels."""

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

#: The most images on a sheet.
MAX_IMAGES = 16
COLUMNS = 4
LEGEND_COLUMNS = 6
#: Each image is shrunk to at most this side before it is drawn.
MAX_SIDE = 640
COLOURS = np.array(matplotlib.colormaps['tab20'](np.r_[0:20:2, 1:20:2]))


def draw_contact_sheet(manifest: Manifest, path: Path) -> None:
    """Save an image at ``path`` that shows evenly spaced samples with their labels drawn on."""
    samples = manifest.samples
    count = min(MAX_IMAGES, len(samples))
    chosen = [samples[index * len(samples) // count] for index in range(count)]
    rows = math.ceil(count / COLUMNS)
    # A `$` in a class name must not start mathematical text.
    with matplotlib.rc_context({'text.parse_math': False}):
        figure = Figure((3.2 * COLUMNS, 2.7 * rows + 0.6), layout='constrained')
        drawn_labels: set[int] = set()
        for position, sample in enumerate(chosen, 1):
            axes = figure.add_subplot(rows, COLUMNS, position, xticks=[], yticks=[])
            image_classes = [
                _caption(instance.name, manifest)
                for instance in sample.instances
                if not instance.box
            ]
            name = ''.join(char if _is_legible(char) else '?' for char in sample.image.name[-28:])
            axes.set_title(': '.join([*image_classes, f'{name} ({sample.split})']), size=8)
            with suppress(InputError):  # The report already names the faulty file.
                drawn_labels |= _draw_sample(axes, sample, manifest)
        if drawn_labels:
            patches = [Patch(color=tuple(_colour(label))) for label in sorted(drawn_labels)]
            names = [_caption(manifest.classes[label], manifest) for label in sorted(drawn_labels)]
            figure.legend(patches, names, loc='outside lower center', ncols=LEGEND_COLUMNS)
        with atomic_write(path) as partial:
            figure.savefig(partial, format=path.suffix[1:])


def _draw_sample(axes: Any, sample: Sample, manifest: Manifest) -> set[int]:
    """Draw an image with its mask or its objects, and return the class numbers that were drawn."""
    height, width = sample.size or (0, 0)
    extent = (0, width, height, 0)
    bgr = ImageReader(pixel_range=manifest.pixel_range).view(sample.image, sample.size, MAX_SIDE)
    axes.imshow(bgr[..., ::-1], extent=extent)
    mask = read_mask(sample, manifest, step=math.ceil(max(height, width) / MAX_SIDE))
    if mask is not None:
        known = mask < len(manifest.classes)
        axes.imshow(_colour(mask) * np.where(known[..., None], (1, 1, 1, 0.55), 0), extent=extent)
        return set(np.unique(mask[known]).tolist())
    axes.autoscale(False)
    labels = set()
    for instance in sample.instances:
        if instance.box and instance.name in manifest.classes:
            label = manifest.classes.index(instance.name)
            labels.add(label)
            left, top, right, bottom = instance.box
            colour = _colour(label)
            axes.add_patch(
                Rectangle((left, top), right - left, bottom - top, fill=False, ec=colour)
            )
            if isinstance(instance.outline, list):
                for polygon in instance.outline:
                    axes.add_patch(Polygon(np.reshape(polygon, (-1, 2)), color=colour, alpha=0.35))
            if len(manifest.classes) > len(COLOURS):  # The colours repeat, so boxes need captions.
                backdrop = dict(color=colour, pad=0.5)
                caption = _caption(instance.name, manifest)
                axes.text(left, top, caption, size=6, bbox=backdrop, va='top', clip_on=True)
    return labels


def read_mask(sample: Sample, manifest: Manifest, step: int = 1) -> np.ndarray | None:
    """Return a sample's mask of class numbers, for every ``step``-th row and column.

    The mask is read from its file or painted from polygons. The result is None for a dataset that
    is not for segmentation.
    """
    if sample.mask:
        return manifest.code.read(sample.mask, step)
    if not (manifest.paints and sample.size):
        return None
    class_ids = {name: label for label, name in enumerate(manifest.classes)}
    mask = painting.paint(painting.regions(sample, class_ids), sample.size, sample.image)
    return mask[::step, ::step]


def _caption(name: str, manifest: Manifest) -> str:
    """Return a class's name, or its number in the report if the font cannot draw the name."""
    if _is_legible(name) or name not in manifest.classes:
        return name
    return f'#{manifest.classes.index(name)}'


def _is_legible(text: str) -> bool:
    """Return True if the default font can draw the text."""
    return find_font(text) == DEFAULT_FONT


def _colour(label: Any) -> np.ndarray:
    """Return the RGBA colour of a class number, or of each number in an array."""
    return COLOURS[label % len(COLOURS)]
