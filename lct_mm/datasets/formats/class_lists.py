"""The files in which labelling tools list a dataset's classes."""

from collections.abc import Sequence
from pathlib import Path

from ...errors import MALFORMED, InputError, abbreviate, as_input_error
from .annotations import stated_name
from .file_tree import FileTree, read_lines
from .tables import read_rows, whole_number

#: Each file, with what a line of it looks like.
FORMS = {
    'classes.txt': 'road',
    'class_names.txt': 'road',
    'predefined_classes.txt': 'road',
    'class_dict.csv': 'road,128,64,128',
    'labelmap.txt': 'road:128,64,128::',
    'label_colors.txt': '128 64 128 road',
    '_classes.csv': '1,road',
}
#: The titles of a table's columns, in their usual order.
TITLES: dict[str, list[tuple[str, ...]]] = {
    'class_dict.csv': [('name', 'class'), ('r', 'red'), ('g', 'green'), ('b', 'blue')],
    '_classes.csv': [('pixel value',), ('class',)],
}


def class_list(tree: FileTree) -> tuple[list[str] | None, list | None]:
    """The class names, and each one's value or colour in a mask, as far as a file tells."""
    found = {}
    for path in tree.named(*FORMS):
        remedy = f'Give each class a line such as `{FORMS[path.name.lower()]}`.'
        with as_input_error(MALFORMED, f'{path} cannot be read as a class list', remedy):
            names, values = _read_file(path)
        names = [stated_name(each, path) for each in names]
        found[repr((names, values))] = path, names, values
    if len(found) > 1:
        paths = [path for path, *_ in found.values()]
        raise InputError(f'{abbreviate(paths)} list different classes. Make them the same.')
    return next(((names or None, values) for _, names, values in found.values()), (None, None))


def _read_file(path: Path) -> tuple[list[str], list | None]:
    kind, lines = path.name.lower(), read_lines(path)
    if kind == '_classes.csv':  # Roboflow's
        rows = _columns(path)
        return [name for _, name in rows], [_number(value) for value, _ in rows]
    if kind == 'class_dict.csv':
        rows = _columns(path)
        return [row[0] for row in rows], [_colour(row[1:]) for row in rows]
    if kind == 'labelmap.txt' and any(':' in line for line in lines):  # CVAT's
        rows = [line.rsplit(':', 3) for line in lines if line[0] != '#']
        colours = [_colour(row[1].split(',')) for row in rows] if all(r[1] for r in rows) else None
        return [row[0] for row in rows], colours
    if kind == 'label_colors.txt':  # CamVid's
        rows = [line.split(maxsplit=3) for line in lines]
        return [row[3] for row in rows], [_colour(row[:3]) for row in rows]
    return lines, None


def _columns(path: Path) -> list[list[str]]:
    """A table's cells under its titles, in the order of ``TITLES``."""
    rows, wanted = read_rows(path), TITLES[path.name.lower()]
    has_titles = rows and all(whole_number(cell) is None for cell in rows[0])
    titles = [each.lower() for each in rows.pop(0)] if has_titles else []
    places = [titles.index(each) for names in wanted for each in names if each in titles]
    return [
        [row[at] for at in (places if len(places) == len(wanted) else range(len(wanted)))]
        for row in rows
    ]


def _number(text: str) -> int:
    if (value := whole_number(text)) is None:
        raise ValueError(f'{text!r} is no whole number')
    return value


def _colour(texts: Sequence[str]) -> tuple[int, int, int]:
    red, green, blue = bytes(map(_number, texts))
    return red, green, blue
