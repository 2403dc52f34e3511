"""YOLO's text, one file an image, in the layouts of Ultralytics, Roboflow and Darknet."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np

from ...common.errors import InputError
from . import shapes
from .class_lists import FORMS, read_yolo_names
from .file_tree import FileTree, read_description, read_lines
from .findings import Finding, Kind
from .options import ReadOptions
from .records import ClassList, Instance, Reading, Sample, number, numbered_class

#: How a label file starts: a class number, then at least four numbers.
ROW = re.compile(rb'(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t,;]+[-+.\deE]+){4}')

#: A coordinate beyond this is in pixels, and not a fraction that overshoots.
MAX_FRACTION = 2

#: Without a list of names, a larger first number is a date or an id.
MAX_CLASS_NUMBER = 9_999


def read(files: FileTree, options: ReadOptions) -> Reading:
    paths = [path for path in files.labels('.txt') if path.name.lower() not in FORMS]
    images = {path: files.index.find_namesake(path) for path in paths}
    labelled = {path: image for path, image in images.items() if image}
    if not any(ROW.match(path.read_bytes()) for path in labelled):
        return
    for path in paths:
        if not images[path] and ROW.match(path.read_bytes()):
            yield Finding(Kind.ORPHAN, files.name(path))
    # Ultralytics also drops a repeated row.
    rows = {p: [_numbers(line, p) for line in dict.fromkeys(read_lines(p))] for p in labelled}
    every_row = [row for own in rows.values() for row in own]
    has_keypoints = _has_keypoints(every_row, files, options.format)

    if not (listed := read_yolo_names(files)):
        numbers = range(min(int(max(row[0] for row in every_row)), MAX_CLASS_NUMBER) + 1)
        listed = ClassList(list(map(numbered_class, numbers)), values=numbers, is_numbered=True)
    yield listed
    names = dict(zip(listed.values or (), listed.names, strict=True))
    for path, image in labelled.items():
        instances = (
            _instance(row[:5] if has_keypoints else row, names, path) for row in rows[path]
        )
        yield Sample(image, path, tuple(instances))
    for image in _backgrounds(set(labelled.values()), files):
        yield from (Sample(image), Finding(Kind.BACKGROUND, files.name(image)))


def _numbers(line: str, path: Path) -> list[float]:
    fields = line.split() if ' ' in line or '\t' in line else re.split('[,;]', line)
    return [number(field.rstrip(',;'), path) for field in fields]


def _has_keypoints(rows: list[list[float]], files: FileTree, format: str | None) -> bool:
    """Return True if each row is a box with keypoints. Such a row may also read as a polygon."""
    if format in ('yolo_pose', 'yolo_polygons'):
        return format == 'yolo_pose'
    if any(read_description(path, b'kpt_shape') for path in files.side_files('*.yaml', '*.yml')):
        return True
    if len({len(row) for row in rows}) > 1 or len(rows[0]) < 7:
        return False
    centres, sides, points = np.split(np.array(rows)[:, 1:], [2, 4], axis=1)
    if points.shape[1] % 3 == 0 and np.isin(points[:, 2::3], (0, 1, 2)).all():
        return True  # each third number says whether its keypoint is visible
    if points.shape[1] % 2 == 0:
        points = points.reshape(len(rows), -1, 2)
        in_box = (abs(points - centres[:, None]) <= 0.55 * sides[:, None]) | (points == 0)
        in_image = abs(centres - 0.5) + sides / 2 <= 0.51
        if in_box.all(axis=2).mean() > 0.9 and in_image.all(axis=1).mean() > 0.95:
            raise InputError(
                f'The label rows in {files.root} may be boxes with keypoints, or polygons. Choose '
                'with --format yolo_pose or --format yolo_polygons.'
            )
    return False


def _instance(row: list[float], names: dict[int, str], path: Path) -> Instance:
    label, *values = row[:5] if len(row) == 6 else row  # a sixth is a confidence, or a track's id
    if label % 1 or len(values) < 4 or len(values) % 2:
        raise InputError(
            f'{path} has the row {" ".join(f"{value:g}" for value in row)[:60]!r}. Give a class '
            'number, then a box as `x y width height` or a polygon as `x y x y x y`.'
        )
    if label not in names:
        raise InputError(
            f'{path} has class {label:.0f}, and the classes go from {min(names)} to {max(names)}. '
            'Correct the label, or add its name.'
        )
    if max(values) > MAX_FRACTION:
        raise InputError(
            f"{path} has the coordinate {max(values):g}. Give fractions of the image's sides."
        )
    if len(values) > 4:
        return Instance(names[int(label)], shapes.bounds([values]), [values])
    x, y, width, height = values
    return Instance(
        names[int(label)], [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    )


def _backgrounds(labelled: Collection[Path], files: FileTree) -> list[Path]:
    """Return the images without a label file that lie among labelled ones.

    There are none where most of a labelled folder has no label file, since that is unfinished.
    """
    # A second file of a labelled image's name, such as a.png beside a.jpg, is no background.
    stems = {(image.parent, image.stem) for image in labelled}
    surplus = Counter(folder for folder, _ in stems)
    bare = [i for i in files.images if i.parent in surplus and (i.parent, i.stem) not in stems]
    surplus.subtract(image.parent for image in bare)
    return bare if min(surplus.values()) >= 0 else []
