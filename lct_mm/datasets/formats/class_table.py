"""A table with a row for each image: its class in one column, or a column for each class."""

import csv
import re
from pathlib import Path

from ...errors import InputError, abbreviate, as_input_error
from .annotations import MISSING, Annotations, Instance, Sample, class_name
from .file_tree import FileTree, read_lines
from .split_names import split_name

CLASS_COLUMN = re.compile(r'(class|label|category|target|species|breed|diagnosis)(e?s|.?name)?')
SPLIT_COLUMN = re.compile(r'split|subset|set|data.?set|partition|phase|usage')
#: Tables of boxes, and a competition's example of an answer, give no image's class.
BOX_COLUMNS, EXAMPLE = {'xmin', 'x_min', 'bbox', 'x1'}, 'submission'
FLAGS = {'0': False, '0.0': False, 'false': False, '1': True, '1.0': True, 'true': True}
#: The rows that are tried, to find the column of images.
PROBED = 20


def read(tree: FileTree) -> Annotations:
    annotations = Annotations()
    for path in tree.labels('.csv', '.tsv'):
        if EXAMPLE not in path.name.lower():
            _read_file(path, tree, annotations)
    annotations.check_labelled_once()
    annotations.add_unlabelled(tree.images)
    return annotations


def _rows(path: Path) -> list[list[str]]:
    lines = read_lines(path)
    separator = max(',;\t', key=''.join(lines[:PROBED]).count)
    with as_input_error(csv.Error, f'{path} is not CSV', 'Export it again, or --skip it.'):
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows if any(row)]


def _read_file(path: Path, tree: FileTree, annotations: Annotations) -> None:
    rows, split = _rows(path), tree.split_of(path, by_name=True)

    def names_image(row: list[str], column: int) -> bool:
        return column < len(row) and bool(tree.index.find_name(row[column], path, split))

    def merit(column: int) -> tuple[int, int]:
        """A column of row numbers or of classes may match images that are named by number."""
        cells = {row[column] for row in rows[:PROBED] if names_image(row, column)}
        return sum('.' in cell for cell in cells), len(cells)

    width = max(map(len, rows[:PROBED]), default=0)
    if width < 2 or not merit(files := max(range(width), key=merit))[1]:
        return
    rows = [row + [''] * (width - len(row)) for row in rows]
    titles = [''] * width if names_image(rows[0], files) else rows.pop(0)
    lowered = [each.lower() for each in titles]
    if BOX_COLUMNS & set(lowered):
        return
    splits = next((at for at, each in enumerate(lowered) if SPLIT_COLUMN.fullmatch(each)), None)
    others = [at for at in range(width) if at not in (files, splits) and any(r[at] for r in rows)]
    if not others:
        return
    named = [at for at in others if CLASS_COLUMN.fullmatch(lowered[at])]
    one_hot = not named and len(others) > 1
    if len(named) > 1 or (
        one_hot and any(r[at].lower() not in FLAGS for r in rows for at in others)
    ):
        annotations.questions.append(
            f'{path} has the columns {abbreviate([titles[at] for at in others], 6)}. '
            'Call the one with the classes `label`, and no other.'
        )
        return
    for row in rows:
        subset = '' if splits is None else row[splits]
        if subset and not split_name(subset):
            raise InputError(f'{path} has the split {subset!r}. Call it train, val or test.')
        stated = found.split if (found := split_name(subset)) else split
        if one_hot:
            names = [titles[at] for at in others if FLAGS[row[at].lower()]]
        else:
            names = list(filter(None, [row[(named or others)[0]]]))
        if len(names) > 1:
            raise InputError(
                f'{path} gives {row[files]} the classes {abbreviate(names)}, and a classifier '
                'learns one an image. Keep one.'
            )
        if not (image := tree.index.find_name(row[files], path, stated)):
            annotations.findings[MISSING].append(f'{row[files]} ({path.name})')
        elif names:
            instances = [Instance(class_name(names[0]))]
            annotations.items.append(Sample(image, path, stated, instances=instances))
