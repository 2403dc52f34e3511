"""Opens each image and mask, and puts the boxes and polygons into their image's pixels."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from ...common.errors import InputError
from ..formats import FORMATS
from ..formats.file_tree import FileTree
from ..formats.findings import Finding, FindingKind
from ..formats.mask_values import MaskCode
from ..formats.records import Sample
from ..image_reader import EXTRA_BAND_ERROR, check_size
from .detect import Labels
from .fingerprints import FileReader, Fingerprint

#: The boxes are judged as a whole only if there are at least this many.
MIN_BOXES = 10

#: The labels are refused if more than this fraction of the boxes is implausible.
MAX_IMPLAUSIBLE_FRACTION = 0.5

#: If more than this fraction of the boxes overshoots the image, and nearly all would fit if their
#: sizes were read as second corners, the labels probably hold corners.
MAX_OVERSHOOT_FRACTION = 0.1

T = TypeVar('T')


class CheckedSamples(NamedTuple):
    """The samples whose files are usable, their images' fingerprints, and the problems found."""

    samples: Sequence[Sample]
    images: Mapping[Path, Fingerprint]
    findings: Sequence[Finding]


def check_files(
    labels: Labels, files: FileTree, reader: FileReader, code: MaskCode
) -> CheckedSamples:
    """Open every image and mask, and return the usable samples.

    Each sample gets its size, its digest and its mask's pixel counts, and relative coordinates
    become pixels. An unusable sample is dropped and reported as a finding.
    """
    images = reader.images([sample.image for sample in labels.samples])
    masks = reader.masks([sample.mask for sample in labels.samples if sample.mask], code)
    is_relative = FORMATS[labels.format].is_relative
    samples = []
    usable = {}
    findings = []
    for sample in labels.samples:
        name = files.name(sample.image)
        try:
            image = _raise_if_error(images[sample.image])
            if image.has_extra_band and not reader.takes_all_bands:
                raise InputError(EXTRA_BAND_ERROR.format(sample.image))
            if sample.mask:
                size, pixels = _raise_if_error(masks[sample.mask])
                if size not in image.frames and _is_scaled_size(size, image.frames[0]):
                    size = image.frames[0]
                    findings.append(Finding(FindingKind.SCALED, files.name(sample.mask)))
                sample = sample._replace(size=size, pixels=pixels)
            check_size(sample.image, image.frames, sample.size)
        except InputError as error:
            findings.append(Finding(FindingKind.UNREADABLE, name, str(error)))
            continue
        sample = sample._replace(size=sample.size or image.frames[0], digest=image.digest)
        samples.append(_scale_to_pixels(sample) if is_relative else sample)
        usable[sample.image] = image
    return CheckedSamples(samples, usable, findings)


def check_boxes(checked: CheckedSamples, format: str, files: FileTree) -> CheckedSamples:
    """Return the samples with their boxes clipped to the image, and without empty boxes.

    Raises an ``InputError`` if the boxes as a whole do not follow the convention of ``format``.
    """
    _check_boxes_plausible(checked.samples, format)
    findings = list(checked.findings)
    samples = [
        _clip_boxes(sample, files.name(sample.image), findings) for sample in checked.samples
    ]
    return checked._replace(samples=samples, findings=findings)


def pixel_range(images: Sequence[Fingerprint]) -> tuple[float, float] | None:
    """Return the values that become black and white in the images of more than 8 bits.

    At each end, the 2% of the images with the most extreme values are disregarded. The result is
    None if no image has more than 8 bits.
    """
    if not (ranges := [image.value_range for image in images if image.value_range]):
        return None
    lowest, highest = np.transpose(ranges)
    black = np.quantile(lowest, 0.02, method='higher')
    white = np.quantile(highest, 0.98, method='lower')
    if white <= black:
        black, white = min(lowest), max(highest)
    return float(black), float(white)


def _raise_if_error(result: T | InputError) -> T:
    """Return a result of ``FileReader``, or raise it if it is an error."""
    if isinstance(result, InputError):
        raise result
    return result


def _is_scaled_size(first: tuple[int, int], second: tuple[int, int]) -> bool:
    """Return True if one size is smaller than the other with the same aspect ratio, to rounding."""
    (height, width), large = sorted((first, second))
    is_smaller = height < large[0] and width < large[1]
    return is_smaller and abs(height * large[1] - width * large[0]) < sum(large)


def _box_limits(sample: Sample) -> tuple[int, ...]:
    """Return (width, height, width, height), the largest value of each coordinate of a box."""
    return (sample.size or ())[::-1] * 2


def _scale_to_pixels(sample: Sample) -> Sample:
    """Return a sample with its boxes and polygons scaled from fractions to pixels."""
    limits = _box_limits(sample)

    def scaled(values: Sequence[float]) -> list[float]:
        return [value * limits[index % 2] for index, value in enumerate(values)]

    instances = (
        instance._replace(
            box=scaled(instance.box),
            outline=instance.outline and list(map(scaled, instance.outline)),
        )
        for instance in sample.instances
    )
    return sample._replace(instances=tuple(instances))


def _clip_boxes(sample: Sample, name: str, findings: list[Finding]) -> Sample:
    """Return a sample with its boxes clipped to the image, and without the empty boxes.

    Each box that is dropped, or is cut by more than a pixel, is added to ``findings`` under the
    image's ``name``.
    """
    limits = _box_limits(sample)
    kept = []
    for instance in sample.instances:
        box = [min(max(edge, 0.0), side) for edge, side in zip(instance.box, limits, strict=True)]
        if box[2] <= box[0] or box[3] <= box[1]:
            findings.append(Finding(FindingKind.EMPTY, name, instance.name))
            continue
        if any(abs(new - old) > 1 for new, old in zip(box, instance.box, strict=True)):
            findings.append(Finding(FindingKind.CLIPPED, name, instance.name))
        kept.append(instance._replace(box=box))
    return sample._replace(instances=tuple(kept))


def _check_boxes_plausible(samples: Sequence[Sample], format: str) -> None:
    """Raise an ``InputError`` if many boxes suggest another convention than the format's."""
    rows = [
        (*instance.box, *_box_limits(sample)) for sample in samples for instance in sample.instances
    ]
    if len(rows) < MIN_BOXES:
        return
    boxes, limits = np.hsplit(np.array(rows), 2)
    starts = boxes[:, :2]
    sides = boxes[:, 2:] - starts
    inside = boxes.clip(0, limits)
    kept_area = np.prod((inside[:, 2:] - inside[:, :2]).clip(0), axis=1)
    outside = kept_area <= 0.75 * np.prod(sides.clip(0), axis=1)
    overshoots = (boxes[:, 2:] > limits[:, 2:] + 1).any(axis=1).mean() > MAX_OVERSHOOT_FRACTION
    fits_as_corners = ((sides > starts) & (sides <= limits[:, 2:] + 1)).all(axis=1).mean() > 0.98
    if overshoots and fits_as_corners:
        cause = 'they hold two corners where a corner and a size belong'
    elif (boxes.max(axis=1) <= 2).mean() > MAX_IMPLAUSIBLE_FRACTION:
        cause = "they are fractions of the image's sides where pixels belong"
    elif (sides <= 0).any(axis=1).mean() > MAX_IMPLAUSIBLE_FRACTION / 2:
        cause = 'they hold a size where the second corner belongs, or their corners are swapped'
    elif outside.mean() > MAX_IMPLAUSIBLE_FRACTION:
        cause = 'the images were resized or turned after they were labelled'
    else:
        return
    raise InputError(
        f'Many boxes of the {FORMATS[format].description} do not fit their images. Probably '
        f'{cause}. Correct the labels, or export them again.'
    )
