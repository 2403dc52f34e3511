"""Reads the files in which labelling tools list a dataset's classes."""

from collections.abc import Sequence
from pathlib import Path

from ...common.errors import MALFORMED_CONTENT_ERRORS, InputError, abbreviate, as_input_error
from .file_tree import FileTree, read_description, read_lines, read_text
from .records import ClassList, parse_class_name
from .tables import read_rows, whole_number

#: The known names of class list files, each with an example line for error messages.
CLASS_LIST_EXAMPLES = {
    'classes.txt': 'road',
    'class_names.txt': 'road',
    'predefined_classes.txt': 'road',
    'class_dict.csv': 'road,128,64,128',
    'labelmap.txt': 'road:128,64,128::',
    'label_colors.txt': '128 64 128 road',
    '_classes.csv': '1,road',
}
#: For each CSV class list, the accepted titles of each column, in the columns' usual order.
COLUMN_TITLES: dict[str, list[tuple[str, ...]]] = {
    'class_dict.csv': [('name', 'class'), ('r', 'red'), ('g', 'green'), ('b', 'blue')],
    '_classes.csv': [('pixel value',), ('class',)],
}


def read_class_list(files: FileTree, *patterns: str, by_position: bool = True) -> ClassList | None:
    """Return the dataset's class list, or None. Lists that differ raise an ``InputError``.

    Args:
        files: The dataset's files.
        *patterns: Glob patterns for the list's file name. The default is every known name.
        by_position: Whether a class's number is its line number. If so, a blank line between two
            names is an error, because it may or may not count.
    """
    distinct_lists = {}
    for path in files.metadata_files(*patterns or CLASS_LIST_EXAMPLES):
        example = CLASS_LIST_EXAMPLES.get(path.name.lower(), 'road')
        remedy = f'Give each class a line such as `{example}`.'
        with as_input_error(
            MALFORMED_CONTENT_ERRORS, f'{path} cannot be read as a class list', remedy
        ):
            names, values = _read_names_and_values(path)
        if names:
            distinct_lists[repr((names, values))] = ClassList(
                [parse_class_name(name, path) for name in names], path, values
            )
        if by_position and names and not values and _has_blank_line(path):
            raise InputError(
                f'{path} has a blank line among its classes, which may or may not count. Remove '
                'it, or give that class a name.'
            )
    return _single_list(list(distinct_lists.values()))


def read_yolo_names(files: FileTree) -> ClassList | None:
    """Return the class list of a YOLO dataset, with the class numbers as ``values``, or None.

    The outermost YAML file or ``notes.json`` with names is preferred, then Darknet's files, and
    then any other class list.
    """
    distinct_lists = {}
    for path in files.metadata_files('*.yaml', '*.yml', 'notes.json'):
        content = read_description(path, b'names', b'categories')
        with as_input_error(
            MALFORMED_CONTENT_ERRORS, f'{path} has faulty names', 'Give a line such as `0: cat`.'
        ):
            names = content.get('names')
            if path.name == 'notes.json':  # Label Studio's classes.txt may have another order
                names = {entry['id']: entry['name'] for entry in content.get('categories', ())}
            if names and isinstance(names, list | dict):
                pairs = enumerate(names) if isinstance(names, list) else names.items()
                names = dict(
                    sorted((int(key), parse_class_name(name, path)) for key, name in pairs)
                )
                distinct_lists[repr(names)] = ClassList(list(names.values()), path, list(names))
    sourced = [(listed, listed.source) for listed in distinct_lists.values() if listed.source]
    outermost = min((len(path.parts) for _, path in sourced), default=0)
    if listed := _single_list([listed for listed, path in sourced if len(path.parts) == outermost]):
        return listed
    listed = read_class_list(files, '*.names', '_darknet.labels') or read_class_list(files)
    return listed and listed._replace(values=range(len(listed.names)))


def _single_list(lists: list[ClassList]) -> ClassList | None:
    """Return the only list, or None if there is none. Raise an ``InputError`` for several."""
    if len(lists) > 1:
        paths = abbreviate([listed.source for listed in lists])
        raise InputError(f'{paths} list different classes. Leave the others out with --skip.')
    return next(iter(lists), None)


def _has_blank_line(path: Path) -> bool:
    """Return True if a blank line comes before the last name, unless the file is double-spaced."""
    filled = [bool(line.strip()) for line in read_text(path).rstrip().splitlines()]
    is_double_spaced = all(filled[::2]) and not any(filled[1::2]) and len(filled) > 3
    return not all(filled) and not is_double_spaced


def _read_names_and_values(path: Path) -> tuple[list[str], list | None]:
    """Return a class list's names, and their mask values or colours if the file gives any."""
    kind = path.name.lower()
    lines = read_lines(path)
    if kind == '_classes.csv':  # Roboflow's
        rows = _read_columns(path)
        return [name for _, name in rows], [_parse_integer(value) for value, _ in rows]
    if kind == 'class_dict.csv':
        rows = _read_columns(path)
        return [row[0] for row in rows], [_parse_colour(row[1:]) for row in rows]
    if kind == 'labelmap.txt' and any(':' in line for line in lines):  # CVAT's
        rows = [line.rsplit(':', 3) for line in lines if line[0] != '#']
        has_colours = all(row[1] for row in rows)
        colours = [_parse_colour(row[1].split(',')) for row in rows] if has_colours else None
        return [row[0] for row in rows], colours
    if kind == 'label_colors.txt':  # CamVid's
        rows = [line.split(maxsplit=3) for line in lines]
        return [row[3] for row in rows], [_parse_colour(row[:3]) for row in rows]
    return lines, None


def _read_columns(path: Path) -> list[list[str]]:
    """Return the rows of a CSV class list, with the cells in the order of ``COLUMN_TITLES``.

    If the titles are absent or not recognised, the columns are assumed to be in that order.
    """
    rows = read_rows(path)
    wanted = COLUMN_TITLES[path.name.lower()]
    has_titles = rows and all(whole_number(cell) is None for cell in rows[0])
    titles = [title.lower() for title in rows.pop(0)] if has_titles else []
    columns = [titles.index(title) for accepted in wanted for title in accepted if title in titles]
    if len(columns) != len(wanted):
        columns = list(range(len(wanted)))
    return [[row[column] for column in columns] for row in rows]


def _parse_integer(text: str) -> int:
    if (value := whole_number(text)) is None:
        raise ValueError(f'{text!r} is not a whole number')
    return value


def _parse_colour(texts: Sequence[str]) -> tuple[int, int, int]:
    """Return three texts as (red, green, blue). Raise ``ValueError`` unless each is 0 to 255."""
    red, green, blue = bytes(map(_parse_integer, texts))
    return red, green, blue
