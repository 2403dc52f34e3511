"""Opens each image and mask, and puts the boxes and polygons into their image's pixels."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from ...common.errors import InputError
from ...tasks import DETECTION
from ..formats import FORMATS
from ..formats.file_tree import FileTree
from ..formats.findings import Finding, Kind
from ..formats.mask_values import MaskCode
from ..formats.records import Sample
from ..image_reader import EXTRA_BAND, check_size
from .detect import Labels
from .fingerprints import FileReader, Fingerprint

#: Boxes are implausible in bulk if more than this fraction of at least so many are.
MAX_ODD_FRACTION, MIN_BOXES = 0.5, 10

#: Boxes that would all be right as corners are taken for corners if this fraction is clipped.
CORNERS_FRACTION = 0.1

T = TypeVar('T')


class Checked(NamedTuple):
    """The samples whose files can be used."""

    samples: Sequence[Sample]
    images: Mapping[Path, Fingerprint]
    findings: Sequence[Finding]


def check(labels: Labels, files: FileTree, reader: FileReader, code: MaskCode) -> Checked:
    """Return the usable samples, each with its size, its digest and its mask's values."""
    images = reader.images([sample.image for sample in labels.samples])
    masks = reader.masks([sample.mask for sample in labels.samples if sample.mask], code)
    format, samples, usable, findings = FORMATS[labels.format], [], {}, []
    for sample in labels.samples:
        name = files.name(sample.image)
        try:
            image = _readable(images[sample.image])
            if image.has_extra_band and not reader.takes_all_bands:
                raise InputError(EXTRA_BAND.format(sample.image))
            if sample.mask:
                size, pixels = _readable(masks[sample.mask])
                if size not in image.frames and _same_shape(size, image.frames[0]):
                    size = image.frames[0]
                    findings.append(Finding(Kind.SCALED, files.name(sample.mask)))
                sample = sample._replace(size=size, pixels=pixels)
            check_size(sample.image, image.frames, sample.size)
        except InputError as error:
            findings.append(Finding(Kind.UNREADABLE, name, str(error)))
            continue
        sample = sample._replace(size=sample.size or image.frames[0], digest=image.digest)
        samples.append(_in_pixels(sample) if format.is_relative else sample)
        usable[sample.image] = image
    if format.task is DETECTION:
        _check_plausible(samples, labels.format)
        samples = [_clipped(sample, files.name(sample.image), findings) for sample in samples]
    return Checked(samples, usable, findings)


def pixel_range(images: Sequence[Fingerprint]) -> tuple[float, float] | None:
    """Return the values that become black and white in the images of more than 8 bits.

    The fiftieth of the images that reach furthest at each end do not count.
    """
    if not (ranges := [image.value_range for image in images if image.value_range]):
        return None
    lowest, highest = np.transpose(ranges)
    black = np.quantile(lowest, 0.02, method='higher')
    white = np.quantile(highest, 0.98, method='lower')
    if white <= black:
        black, white = min(lowest), max(highest)
    return float(black), float(white)


def _readable(result: T | InputError) -> T:
    if isinstance(result, InputError):
        raise result
    return result


def _same_shape(one: tuple[int, int], other: tuple[int, int]) -> bool:
    """Return True if one size is the other scaled, to within the rounding of the smaller."""
    (height, width), large = sorted((one, other))
    is_scaled = height < large[0] and width < large[1]
    return is_scaled and abs(height * large[1] - width * large[0]) < sum(large)


def _limits(sample: Sample) -> tuple[int, ...]:
    return (sample.size or ())[::-1] * 2


def _in_pixels(sample: Sample) -> Sample:
    limits = _limits(sample)

    def scaled(values: Sequence[float]) -> list[float]:
        return [value * limits[at % 2] for at, value in enumerate(values)]

    instances = (
        found._replace(
            box=scaled(found.box), outline=found.outline and list(map(scaled, found.outline))
        )
        for found in sample.instances
    )
    return sample._replace(instances=tuple(instances))


def _clipped(sample: Sample, name: str, findings: list[Finding]) -> Sample:
    limits, kept = _limits(sample), []
    for instance in sample.instances:
        box = [min(max(edge, 0.0), side) for edge, side in zip(instance.box, limits, strict=True)]
        if box[2] <= box[0] or box[3] <= box[1]:
            findings.append(Finding(Kind.EMPTY, name, instance.name))
            continue
        if any(abs(new - old) > 1 for new, old in zip(box, instance.box, strict=True)):
            findings.append(Finding(Kind.CLIPPED, name, instance.name))
        kept.append(instance._replace(box=box))
    return sample._replace(instances=tuple(kept))


def _check_plausible(samples: Sequence[Sample], format: str) -> None:
    """Stop if the boxes as a whole suggest another convention than their format's."""
    rows = [(*found.box, *_limits(sample)) for sample in samples for found in sample.instances]
    if len(rows) < MIN_BOXES:
        return
    boxes, limits = np.hsplit(np.array(rows), 2)
    starts, sides = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    inside = boxes.clip(0, limits)
    kept_area = np.prod((inside[:, 2:] - inside[:, :2]).clip(0), axis=1)
    outside = kept_area <= 0.75 * np.prod(sides.clip(0), axis=1)
    overshoots = (boxes[:, 2:] > limits[:, 2:] + 1).any(axis=1).mean() > CORNERS_FRACTION
    fits_as_corners = ((sides > starts) & (sides <= limits[:, 2:] + 1)).all(axis=1).mean() > 0.98
    if overshoots and fits_as_corners:
        cause = 'they hold two corners where a corner and a size belong'
    elif (boxes.max(axis=1) <= 2).mean() > MAX_ODD_FRACTION:
        cause = "they are fractions of the image's sides where pixels belong"
    elif (sides <= 0).any(axis=1).mean() > MAX_ODD_FRACTION / 2:
        cause = 'they hold a size where the second corner belongs, or their corners are swapped'
    elif outside.mean() > MAX_ODD_FRACTION:
        cause = 'the images were resized or turned after they were labelled'
    else:
        return
    raise InputError(
        f'Many boxes of the {FORMATS[format].description} do not fit their images. Probably '
        f'{cause}. Correct the labels, or export them again.'
    )
