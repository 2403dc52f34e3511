"""CSV files, as programs and spreadsheets save them."""

import csv
import io
import re
from itertools import dropwhile, product
from pathlib import Path
from typing import NamedTuple

from ...common.errors import InputError, abbreviate, as_input_error
from .file_tree import read_text
from .image_index import ImageIndex

#: The rows that are looked at, to find a table's form.
PROBED = 20


FLAGS = {'': 0, 'false': 0, 'true': 1}

#: The title of a column that names each row's split, or that says yes or no, as `is_valid` does.
SPLIT_COLUMN = re.compile(
    r'split|subset|set|data.?set|partition|phase|usage|is.?(val|test|train)\w*'
)

#: The titles that pandas gives to its row index.
INDEX_COLUMN = re.compile(r'|index|unnamed: ?\d+')


class Table(NamedTuple):
    """A table that has a row for each image."""

    titles: list[str]
    rows: list[list[str]]
    #: The column of the images, and the columns that only number the rows or repeat the images.
    images: int
    row_numbers: list[int]


def read_image_table(path: Path, index: ImageIndex, title: str | None = None) -> Table | None:
    """Return a table, if one of its columns names images. ``title`` says which."""
    if not (rows := read_rows(path)) or len(rows[0]) < 2:
        return None

    def names_image(cell: str) -> bool:
        return index.find(cell, path, strict=False) is not None

    def as_name(cell: str) -> str:
        """pandas may save the number of the image 7.png as 7.0."""
        return cell if names_image(cell) else re.sub(r'^(\d+)\.0+$', r'\1', cell)

    width = len(rows[0])
    columns = [at for at in range(width) if any(names_image(as_name(r[at])) for r in rows[:PROBED])]
    titles = (
        [''] * width if any(names_image(as_name(rows[0][at])) for at in columns) else rows.pop(0)
    )
    row_numbers = [
        at
        for at in range(width if any(titles) else 0)
        if INDEX_COLUMN.fullmatch(titles[at].lower())
        and all(whole_number(row[at]) is not None for row in rows)
    ]
    # Images that are named by number also match a column of row numbers or of class numbers.
    for is_likely in (
        lambda at: titles[at] == title,
        lambda at: any(whole_number(r[at]) is None and names_image(r[at]) for r in rows[:PROBED]),
        lambda at: at not in row_numbers,
        lambda at: len({row[at] for row in rows}) == len(rows),
    ):
        columns = list(filter(is_likely, columns)) or columns
    for row, at in product(rows, columns):
        row[at] = as_name(row[at])
    meanings = {tuple(index.find(row[at], path, False) for row in rows[:PROBED]) for at in columns}
    if len(meanings) > 1:
        raise InputError(
            f'{path} could name its images in {abbreviate([repr(titles[at]) for at in columns])}. '
            'Choose with --columns IMAGES CLASSES, or --skip it.'
        )
    return Table(titles, rows, columns[0], row_numbers + columns[1:]) if columns else None


def split_column(titles: list[str]) -> int | None:
    return next(
        (at for at, title in enumerate(titles) if SPLIT_COLUMN.fullmatch(title.lower())), None
    )


def read_rows(path: Path) -> list[list[str]]:
    """Rows of equal length, without the empty ones and the captions above the table."""
    text = read_text(path)
    separator = max(',;\t', key=''.join(text.splitlines()[:PROBED]).count)
    with as_input_error(csv.Error, f'{path} is not CSV', 'Export it again, or --skip it.'):
        lines = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
        rows = [
            cells
            for line in lines
            if any(cells := [' '.join(e.splitlines()).strip() for e in line])
        ]
    width = max(map(len, rows), default=0)
    rows = list(dropwhile(lambda row: sum(map(bool, row)) < 2, rows)) or rows
    return [row + [''] * (width - len(row)) for row in rows]


def whole_number(cell: str) -> int | None:
    """The same for 1, 1.0 and 1E+00."""
    try:
        return int(value) if (value := float(cell)).is_integer() else None
    except ValueError:
        return None
