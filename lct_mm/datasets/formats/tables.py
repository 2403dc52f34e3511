"""CSV files, as programs and spreadsheets save them."""

import csv
import io
from itertools import dropwhile
from pathlib import Path

from ...errors import as_input_error
from .file_tree import read_text

#: The rows that are looked at, to find a table's form.
PROBED = 20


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
