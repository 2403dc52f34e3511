"""Reads YOLO's text files, one for each image, as Ultralytics, Roboflow and Darknet write them."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np

from ...common.errors import InputError
from . import shapes
from .class_lists import CLASS_LIST_EXAMPLES, read_yolo_names
from .file_tree import FileTree, read_description, read_lines
from .findings import Finding, FindingKind
from .options import ReadOptions
from .records import ClassList, Instance, LabelRecords, Sample, numbered_class, parse_number

#: How a label file starts: a class number, then at least four numbers.
FIRST_ROW = re.compile(rb'(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t,;]+[-+.\deE]+){4}')

#: A coordinate above this is taken to be in pixels, and not a fraction that is slightly too large.
MAX_FRACTION = 2

#: Without a list of names, a row that starts with a larger number holds a date or an id.
MAX_CLASS_NUMBER = 9_999


def read(files: FileTree, options: ReadOptions) -> LabelRecords:
    """Yield the class list, samples and findings of a YOLO dataset, with background images.

    The coordinates stay fractions of the image's sides. Nothing is yielded unless some image has a
    text file that starts like YOLO labels.
    """
    paths = [
        path for path in files.label_files('.txt') if path.name.lower() not in CLASS_LIST_EXAMPLES
    ]
    images = {path: files.index.find_for_label_file(path) for path in paths}
    labelled = {path: image for path, image in images.items() if image}
    if not any(FIRST_ROW.match(path.read_bytes()) for path in labelled):
        return
    for path in paths:
        if not images[path] and FIRST_ROW.match(path.read_bytes()):
            yield Finding(FindingKind.ORPHAN, files.name(path))
    # A repeated row is dropped, as Ultralytics does.
    rows = {
        path: [_parse_numbers(line, path) for line in dict.fromkeys(read_lines(path))]
        for path in labelled
    }
    every_row = [row for file_rows in rows.values() for row in file_rows]
    has_keypoints = _has_keypoints(every_row, files, options.format)

    if not (listed := read_yolo_names(files)):
        numbers = range(min(int(max(row[0] for row in every_row)), MAX_CLASS_NUMBER) + 1)
        listed = ClassList(list(map(numbered_class, numbers)), values=numbers, is_numbered=True)
    yield listed
    names = dict(zip(listed.values or (), listed.names, strict=True))
    for path, image in labelled.items():
        instances = (
            _parse_row(row[:5] if has_keypoints else row, names, path) for row in rows[path]
        )
        yield Sample(image, path, tuple(instances))
    for image in _background_images(set(labelled.values()), files):
        yield Sample(image)
        yield Finding(FindingKind.BACKGROUND, files.name(image))


def _parse_numbers(line: str, path: Path) -> list[float]:
    """Return the numbers of a line, which spaces, tabs, commas or semicolons separate."""
    fields = line.split() if ' ' in line or '\t' in line else re.split('[,;]', line)
    return [parse_number(field.rstrip(',;'), path) for field in fields]


def _has_keypoints(rows: list[list[float]], files: FileTree, format: str | None) -> bool:
    """Return True if the rows are boxes followed by keypoints, and not plain boxes or polygons.

    The format, a YAML file's ``kpt_shape`` or the numbers decide. If the rows fit both keypoints
    and polygons, an ``InputError`` asks the user to choose.
    """
    if format in ('yolo_pose', 'yolo_polygons'):
        return format == 'yolo_pose'
    if any(
        read_description(path, b'kpt_shape') for path in files.metadata_files('*.yaml', '*.yml')
    ):
        return True
    if len({len(row) for row in rows}) > 1 or len(rows[0]) < 7:
        return False
    centres, sides, points = np.split(np.array(rows)[:, 1:], [2, 4], axis=1)
    if points.shape[1] % 3 == 0 and np.isin(points[:, 2::3], (0, 1, 2)).all():
        return True  # Every third number is a keypoint's visibility flag.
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


def _parse_row(row: list[float], names: dict[int, str], path: Path) -> Instance:
    """Return a row of a class number and a box or polygon as an instance, or raise an error."""
    # A sixth number is a confidence or a track id, and is dropped.
    label, *values = row[:5] if len(row) == 6 else row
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


def _background_images(labelled: Collection[Path], files: FileTree) -> list[Path]:
    """Return the images without a label file that share a folder with labelled images.

    The result is empty if, in any such folder, most images have no label file: the labelling is
    then probably unfinished.
    """
    # A second file with a labelled image's name, such as a.png beside a.jpg, is not a background.
    stems = {(image.parent, image.stem) for image in labelled}
    surplus = Counter(folder for folder, _ in stems)
    unlabelled = [
        image
        for image in files.images
        if image.parent in surplus and (image.parent, image.stem) not in stems
    ]
    surplus.subtract(image.parent for image in unlabelled)
    return unlabelled if min(surplus.values()) >= 0 else []
