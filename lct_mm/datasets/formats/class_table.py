"""Reads a table with a row for each image, and one class column or a 0/1 column for each class."""

import re
from pathlib import Path

from ...common.errors import InputError, abbreviate
from .file_tree import FileTree
from .options import ReadOptions
from .records import Instance, LabelRecords, Sample, normalize_class_name
from .split_names import split_name
from .tables import YES_NO_VALUES, Table, read_image_table, split_column, whole_number

CLASS_COLUMN = re.compile(r'(class|label|category|target|species|breed|diagnosis)(e?s|.?name)?')

#: A table with one of these columns holds boxes, and not the class of a whole image.
BOX_COLUMNS = {'xmin', 'x_min', 'bbox', 'x1'}

#: A file with this word in its name is a competition's example answer, and not labels.
SUBMISSION_WORD = 'submission'

#: What pandas and spreadsheets write where they have no value.
NO_VALUE = re.compile(r'NaN|nan|#?N/A|n/a|#[A-Z/0]+[!?]')


def read(files: FileTree, options: ReadOptions) -> LabelRecords:
    """Yield a sample for each table row that has a class, or a finding if its image is missing."""
    image_title, class_title = options.columns or (None, None)
    for path in files.label_files('.csv', '.tsv'):
        if SUBMISSION_WORD in path.name.lower():
            continue
        table = read_image_table(path, files.index, image_title)
        if not table or BOX_COLUMNS & {title.lower() for title in table.titles}:
            continue
        columns = _class_columns(table, class_title, path)
        if not columns:
            continue
        for row in table.rows:
            name = row[table.images]
            classes = [row[columns[0]]]
            if len(columns) > 1:
                classes = [table.titles[column] for column in columns if _parse_flag(row[column])]
            if len(classes) > 1 or (classes and NO_VALUE.fullmatch(classes[0])):
                raise InputError(
                    f'{path} gives {name} the classes {abbreviate(classes)}. Give it one class, or '
                    'none to leave it out.'
                )
            if not (image := files.index.find(name, path)):
                yield files.missing_image(name, path)
            elif any(classes):
                yield Sample(image, path, (Instance(normalize_class_name(classes[0])),))


def _class_columns(table: Table, title: str | None, path: Path) -> list[int]:
    """Return the index of the class column, or the indices of one 0/1 column for each class.

    ``title`` is the class column that the user chose, if any. The result is empty if the table has
    no classes. An ambiguous table raises an ``InputError``.
    """
    if title:
        return [table.titles.index(title)] if title in table.titles else []
    unused = {table.images, split_column(table.titles), *table.redundant_columns}
    candidates = [column for column in range(len(table.titles)) if column not in unused]
    named = [
        column for column in candidates if CLASS_COLUMN.fullmatch(table.titles[column].lower())
    ]
    columns = [column for column in named or candidates if any(row[column] for row in table.rows)]
    # The labels of a test set may be withheld, so a table named after a split may be empty.
    if named and not columns and not split_name(path.stem):
        raise InputError(f'{path} gives its images no class. Fill its column, or --skip it.')
    non_binary = [
        row[column]
        for column in columns
        for row in table.rows
        if _parse_flag(row[column]) not in (0, 1)
    ]
    if len(columns) > 1 and (named or non_binary):
        titles = abbreviate(
            [table.titles[column] or 'one without a title' for column in columns], 6
        )
        message = (
            f'{path} has the columns {titles}. Choose with --columns IMAGES CLASSES, or --skip it.'
        )
        if non_binary:
            message += f' If each is a class, it takes only 0 and 1, not {non_binary[0]!r}.'
        raise InputError(message)
    return columns


def _parse_flag(cell: str) -> int | None:
    """Return 0 for an empty or false cell, 1 for true, and else its whole number or None."""
    return YES_NO_VALUES.get(cell.lower(), whole_number(cell))
