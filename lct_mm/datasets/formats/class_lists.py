"""The files in which labelling tools list a dataset's classes."""

import csv

from ...errors import MALFORMED, InputError, abbreviate, as_input_error
from .annotations import class_name
from .file_tree import FileTree, read_lines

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


def class_list(tree: FileTree) -> tuple[list[str] | None, list | None]:
    """The class names, and each one's value or colour in a mask, as far as a file tells."""
    found = {}
    for path in tree.named(*FORMS):
        lines = read_lines(path)
        values: list | None = None
        remedy = f'Give each class a line such as `{FORMS[path.name.lower()]}`.'
        with as_input_error(
            (*MALFORMED, csv.Error), f'{path} cannot be read as a class list', remedy
        ):
            if path.name.lower() == '_classes.csv':  # Roboflow's: value, name
                rows = list(csv.reader(lines[1:], skipinitialspace=True))
                lines, values = [name for _, name in rows], [int(value) for value, _ in rows]
            elif path.name.lower() == 'class_dict.csv':  # name, red, green, blue
                rows = list(csv.reader(lines[1:], skipinitialspace=True))
                lines, values = [row[0] for row in rows], [_colour(row[1:]) for row in rows]
            elif path.name.lower() == 'labelmap.txt' and any(':' in line for line in lines):
                rows = [line.rsplit(':', 3) for line in lines if line[0] != '#']  # CVAT's
                lines = [row[0] for row in rows]
                if all(row[1] for row in rows):
                    values = [_colour(row[1].split(',')) for row in rows]
            elif path.name.lower() == 'label_colors.txt':  # CamVid's: red green blue name
                rows = [line.split(maxsplit=3) for line in lines]
                lines, values = [row[3] for row in rows], [_colour(row[:3]) for row in rows]
        found[repr((lines, values))] = path, [class_name(line) for line in lines], values
    if len(found) > 1:
        paths = [path for path, *_ in found.values()]
        raise InputError(f'{abbreviate(paths)} list different classes. Make them the same.')
    return next(((names or None, values) for _, names, values in found.values()), (None, None))


def _colour(texts: list[str]) -> tuple[int, int, int]:
    red, green, blue = bytes(map(int, texts))
    return red, green, blue
