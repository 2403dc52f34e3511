"""A table with a row for each image: its class in one column, or a column for each class."""

import re
from pathlib import Path

from ...errors import InputError, abbreviate
from .annotations import MISSING, Annotations, Instance, Sample, class_name
from .file_tree import FileTree
from .split_names import split_name
from .tables import PROBED, read_rows, whole_number

CLASS_COLUMN = re.compile(r'(class|label|category|target|species|breed|diagnosis)(e?s|.?name)?')
SPLIT_COLUMN = re.compile(r'split|subset|set|data.?set|partition|phase|usage')
#: Tables of boxes, and a competition's example of an answer, give no image's class.
BOX_COLUMNS, EXAMPLE = {'xmin', 'x_min', 'bbox', 'x1'}, 'submission'
FLAGS = {'': 0, 'false': 0, 'true': 1}
#: What pandas and spreadsheets write where they have no value.
NO_VALUE = re.compile(r'NaN|nan|#?N/A|n/a|#[A-Z/0]+[!?]')


def read(tree: FileTree) -> Annotations:
    annotations = Annotations()
    for path in tree.labels('.csv', '.tsv'):
        if EXAMPLE not in path.name.lower():
            _read_file(path, tree, annotations)
    annotations.check_labelled_once()
    annotations.add_unlabelled(tree.images)
    return annotations


def _read_file(path: Path, tree: FileTree, annotations: Annotations) -> None:
    rows, split = read_rows(path), tree.split_of(path, by_name=True)

    def names_image(row: list[str], column: int) -> bool:
        return bool(tree.index.find_name(row[column], path, split))

    def merit(column: int) -> tuple[int, int]:
        """A column of row numbers or of classes may match images that are named by number."""
        cells = {row[column] for row in rows[:PROBED] if names_image(row, column)}
        return sum('.' in cell for cell in cells), len(cells)

    width = len(rows[0]) if rows else 0
    if width < 2 or not merit(files := max(range(width), key=merit))[1]:
        return
    titles = [''] * width if names_image(rows[0], files) else rows.pop(0)
    lowered = [each.lower() for each in titles]
    if BOX_COLUMNS & set(lowered):
        return
    splits = next((at for at, each in enumerate(lowered) if SPLIT_COLUMN.fullmatch(each)), None)
    others = [at for at in range(width) if at not in (files, splits) and any(r[at] for r in rows)]
    if not others:
        annotations.hints.append(f'{path} gives its images no class. Add a column `label`.')
        return
    named = [at for at in others if CLASS_COLUMN.fullmatch(lowered[at])]
    one_hot = not named and len(others) > 1
    odd = [r[at] for at in others if one_hot for r in rows if _flag(r[at]) not in (0, 1)]
    if len(named) > 1 or odd:
        columns = abbreviate([titles[at] or 'one without a title' for at in others], 6)
        annotations.questions.append(
            f'{path} has the columns {columns}. Call only the one with the classes `label`.'
            + (f' If each is a class, it takes only 0 and 1, not {odd[0]!r}.' if odd else '')
        )
        return
    for row in rows:
        subset = '' if splits is None else row[splits]
        if subset and not split_name(subset):
            raise InputError(f'{path} has the split {subset!r}. Call it train, val or test.')
        stated = found.split if (found := split_name(subset)) else split
        if one_hot:
            names = [titles[at] for at in others if _flag(row[at])]
        else:
            names = list(filter(None, [row[(named or others)[0]]]))
        if len(names) > 1:
            raise InputError(
                f'{path} gives {row[files]} the classes {abbreviate(names)}, and a classifier '
                'learns one an image. Keep one.'
            )
        if not (image := tree.index.find_name(row[files], path, stated)):
            annotations.add_faulty(
                MISSING,
                f'{row[files]} ({path.name})',
                tree.split_of_missing(path, row[files], stated),
            )
        elif names:
            if NO_VALUE.fullmatch(names[0]):
                annotations.questions.append(
                    f'{path} gives {row[files]} the class {names[0]!r}. Name its class, or empty '
                    'the cell to leave it out.'
                )
            instances = [Instance(class_name(names[0]))]
            annotations.items.append(Sample(image, path, stated, instances=instances))


def _flag(cell: str) -> int | None:
    return FLAGS.get(cell.lower(), whole_number(cell))
