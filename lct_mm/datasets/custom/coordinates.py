"""Puts an image's boxes and polygons into its pixels."""

from ..formats.annotations import CLIPPED, EMPTY, Annotations, Sample


def place_instances(item: Sample, annotations: Annotations) -> None:
    """Scale what is given in fractions, and keep what lies inside the image."""
    assert item.size
    limits, kept = item.size[::-1] * 2, []
    for each in item.instances:
        assert each.box
        if annotations.relative:
            each.box = [edge * side for edge, side in zip(each.box, limits, strict=True)]
            each.outline = each.outline and [
                [value * limits[at % 2] for at, value in enumerate(part)] for part in each.outline
            ]
        box = [min(max(edge, 0.0), side) for edge, side in zip(each.box, limits, strict=True)]
        fault = None
        if box[2] <= box[0] or box[3] <= box[1]:
            fault = EMPTY
        elif box != each.box and any(abs(a - b) > 1 for a, b in zip(box, each.box, strict=True)):
            fault = CLIPPED  # beyond rounding
        if fault:
            source = item.source.name if item.source else ''
            annotations.findings[fault].append(f'{each.name} in {item.image.name} ({source})')
        if fault != EMPTY:
            each.box = box
            kept.append(each)
    item.instances = kept
