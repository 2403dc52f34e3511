"""A table with a row for each image: its class in one column, or a column for each class."""

import re
from pathlib import Path

from ...common.errors import InputError, abbreviate
from .file_tree import FileTree
from .options import ReadOptions
from .records import Instance, Reading, Sample, class_name
from .split_names import split_name
from .tables import FLAGS, Table, read_image_table, split_column, whole_number

CLASS_COLUMN = re.compile(r'(class|label|category|target|species|breed|diagnosis)(e?s|.?name)?')

#: Tables of boxes, and a competition's example of an answer, give no image's class.
BOX_COLUMNS, EXAMPLE = {'xmin', 'x_min', 'bbox', 'x1'}, 'submission'

#: What pandas and spreadsheets write where they have no value.
NO_VALUE = re.compile(r'NaN|nan|#?N/A|n/a|#[A-Z/0]+[!?]')


def read(files: FileTree, options: ReadOptions) -> Reading:
    image_title, class_title = options.columns or (None, None)
    for path in files.labels('.csv', '.tsv'):
        if EXAMPLE in path.name.lower():
            continue
        table = read_image_table(path, files.index, image_title)
        if not table or BOX_COLUMNS & {title.lower() for title in table.titles}:
            continue
        columns = _class_columns(table, class_title, path)
        for row in table.rows if columns else ():
            name, classes = row[table.images], [row[columns[0]]]
            if len(columns) > 1:
                classes = [table.titles[at] for at in columns if _flag(row[at])]
            if len(classes) > 1 or (classes and NO_VALUE.fullmatch(classes[0])):
                raise InputError(
                    f'{path} gives {name} the classes {abbreviate(classes)}. Give it one class, or '
                    'none to leave it out.'
                )
            if not (image := files.index.find(name, path)):
                yield files.missing(name, path)
            elif any(classes):
                yield Sample(image, path, (Instance(class_name(classes[0])),))


def _class_columns(table: Table, title: str | None, path: Path) -> list[int]:
    """Return the column of the classes, or a column of 0 and 1 for each class."""
    if title:
        return [at for at, own in enumerate(table.titles) if own == title][:1]
    unused = {table.images, split_column(table.titles), *table.row_numbers}
    others = [at for at in range(len(table.titles)) if at not in unused]
    named = [at for at in others if CLASS_COLUMN.fullmatch(table.titles[at].lower())]
    columns = [at for at in named or others if any(row[at] for row in table.rows)]
    if named and not columns and not split_name(path.stem):  # a test set's may be withheld
        raise InputError(f'{path} gives its images no class. Fill its column, or --skip it.')
    odd = [row[at] for at in columns for row in table.rows if _flag(row[at]) not in (0, 1)]
    if len(columns) > 1 and (named or odd):
        titles = abbreviate([table.titles[at] or 'one without a title' for at in columns], 6)
        raise InputError(
            f'{path} has the columns {titles}. Choose with --columns IMAGES CLASSES, or --skip it.'
            + (f' If each is a class, it takes only 0 and 1, not {odd[0]!r}.' if odd else '')
        )
    return columns


def _flag(cell: str) -> int | None:
    return FLAGS.get(cell.lower(), whole_number(cell))
