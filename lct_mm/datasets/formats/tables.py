"""Reads CSV files, as programs and spreadsheets save them."""

import csv
import io
import re
from itertools import dropwhile, product
from pathlib import Path
from typing import NamedTuple

from ...common.errors import InputError, abbreviate, as_input_error
from .file_tree import read_text
from .image_index import ImageIndex

#: The number of rows that are examined to find a table's separator and its column of images.
PROBED_ROWS = 20

#: The value of each cell text that means yes or no without being a number.
YES_NO_VALUES = {'': 0, 'false': 0, 'true': 1}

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
    #: The index of the column that names the images.
    images: int
    #: The indices of the columns that only number the rows or repeat the images.
    redundant_columns: list[int]


def read_image_table(path: Path, index: ImageIndex, title: str | None = None) -> Table | None:
    """Read a CSV file and find its column of images. Return None if it has no such column.

    ``title`` is the image column that the user chose, if any. If several columns could name the
    images and they disagree, an ``InputError`` asks the user to choose.
    """
    if not (rows := read_rows(path)) or len(rows[0]) < 2:
        return None

    def names_image(cell: str) -> bool:
        return index.find(cell, path, strict=False) is not None

    def as_name(cell: str) -> str:
        """Return a cell as an image name. pandas may save the name of 7.png as 7.0."""
        return cell if names_image(cell) else re.sub(r'^(\d+)\.0+$', r'\1', cell)

    width = len(rows[0])
    columns = [
        column
        for column in range(width)
        if any(names_image(as_name(row[column])) for row in rows[:PROBED_ROWS])
    ]
    has_titles = not any(names_image(as_name(rows[0][column])) for column in columns)
    titles = rows.pop(0) if has_titles else [''] * width
    row_numbers = []
    if any(titles):
        row_numbers = [
            column
            for column in range(width)
            if INDEX_COLUMN.fullmatch(titles[column].lower())
            and all(whole_number(row[column]) is not None for row in rows)
        ]
    # Images that are named by number also match a column of row numbers or of class numbers.
    for is_likely in (
        lambda column: titles[column] == title,
        lambda column: any(
            whole_number(row[column]) is None and names_image(row[column])
            for row in rows[:PROBED_ROWS]
        ),
        lambda column: column not in row_numbers,
        lambda column: len({row[column] for row in rows}) == len(rows),
    ):
        columns = list(filter(is_likely, columns)) or columns
    for row, column in product(rows, columns):
        row[column] = as_name(row[column])
    interpretations = {
        tuple(index.find(row[column], path, strict=False) for row in rows[:PROBED_ROWS])
        for column in columns
    }
    if len(interpretations) > 1:
        candidates = abbreviate([repr(titles[column]) for column in columns])
        raise InputError(
            f'{path} could name its images in {candidates}. '
            'Choose with --columns IMAGES CLASSES, or --skip it.'
        )
    return Table(titles, rows, columns[0], row_numbers + columns[1:]) if columns else None


def split_column(titles: list[str]) -> int | None:
    """Return the index of the first column whose title suggests that it holds splits, or None."""
    return next(
        (column for column, title in enumerate(titles) if SPLIT_COLUMN.fullmatch(title.lower())),
        None,
    )


def read_rows(path: Path) -> list[list[str]]:
    """Return a CSV file's rows, padded to equal length. The separator is detected.

    Empty rows, and caption lines above the table, are dropped.
    """
    text = read_text(path)
    separator = max(',;\t', key=''.join(text.splitlines()[:PROBED_ROWS]).count)
    with as_input_error(csv.Error, f'{path} is not CSV', 'Export it again, or --skip it.'):
        lines = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
        rows = [[' '.join(cell.splitlines()).strip() for cell in line] for line in lines]
    rows = [row for row in rows if any(row)]
    width = max(map(len, rows), default=0)
    rows = list(dropwhile(lambda row: sum(map(bool, row)) < 2, rows)) or rows
    return [row + [''] * (width - len(row)) for row in rows]


def whole_number(cell: str) -> int | None:
    """Return the integer in a cell such as 1, 1.0 or 1E+00, or None if it holds anything else."""
    try:
        return int(value) if (value := float(cell)).is_integer() else None
    except ValueError:
        return None
