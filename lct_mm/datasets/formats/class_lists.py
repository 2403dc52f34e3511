"""The files in which labelling tools list a dataset's classes."""

from collections.abc import Sequence
from pathlib import Path

from ...common.errors import MALFORMED, InputError, abbreviate, as_input_error
from .file_tree import FileTree, read_description, read_lines, read_text
from .records import ClassList, stated_name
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


def read_class_list(files: FileTree, *patterns: str, by_position: bool = True) -> ClassList | None:
    """Return the classes that the files of these names list, by default those in ``FORMS``.

    ``by_position`` says that a label is a line's number, so that a blank line leaves it in doubt.
    """
    found = {}
    for path in files.side_files(*patterns or FORMS):
        remedy = f'Give each class a line such as `{FORMS.get(path.name.lower(), "road")}`.'
        with as_input_error(MALFORMED, f'{path} cannot be read as a class list', remedy):
            names, values = _read_file(path)
        if names:
            found[repr((names, values))] = ClassList(
                [stated_name(n, path) for n in names], path, values
            )
        if by_position and names and not values and _has_gap(path):
            raise InputError(
                f'{path} has a blank line among its classes, which may or may not count. Remove '
                'it, or give that class a name.'
            )
    return _only(list(found.values()))


def read_yolo_names(files: FileTree) -> ClassList | None:
    """Return the names of YOLO's class numbers, which are the list's ``values``."""
    found = {}
    for path in files.side_files('*.yaml', '*.yml', 'notes.json'):
        content = read_description(path, b'names', b'categories')
        with as_input_error(MALFORMED, f'{path} has faulty names', 'Give a line such as `0: cat`.'):
            names = content.get('names')
            if path.name == 'notes.json':  # Label Studio's classes.txt may have another order
                names = {entry['id']: entry['name'] for entry in content.get('categories', ())}
            if names and isinstance(names, list | dict):
                pairs = enumerate(names) if isinstance(names, list) else names.items()
                names = dict(sorted((int(key), stated_name(name, path)) for key, name in pairs))
                found[repr(names)] = ClassList(list(names.values()), path, list(names))
    outermost = min((len(each.source.parts) for each in found.values() if each.source), default=0)
    listed = _only([c for c in found.values() if c.source and len(c.source.parts) == outermost])
    if listed:
        return listed
    listed = read_class_list(files, '*.names', '_darknet.labels') or read_class_list(files)
    return listed and listed._replace(values=range(len(listed.names)))


def _only(lists: list[ClassList]) -> ClassList | None:
    if len(lists) > 1:
        paths = abbreviate([listed.source for listed in lists])
        raise InputError(f'{paths} list different classes. Leave the others out with --skip.')
    return next(iter(lists), None)


def _has_gap(path: Path) -> bool:
    """Return True for blank lines before the last name, unless each name is followed by one."""
    filled = [bool(line.strip()) for line in read_text(path).rstrip().splitlines()]
    return not all(filled) and not (all(filled[::2]) and not any(filled[1::2]) and len(filled) > 3)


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
