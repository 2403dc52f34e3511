"""Files as people type them and spreadsheets save them give the clean result, or their cause."""

import json

import pytest
from data_helpers import picture, read, reported, write

from lct_mm import InputError
from lct_mm.datasets.formats.class_lists import read_class_list
from lct_mm.datasets.formats.file_tree import FileTree
from lct_mm.datasets.formats.findings import FindingKind
from lct_mm.tasks import CLASSIFICATION

TABLE = 'file,label\n0.jpg,cat\n1.jpg,big dog\n2.jpg,big dog'


@pytest.fixture
def root(tmp_path):
    for index in range(3):
        picture(tmp_path / f'{index}.jpg')
    return tmp_path


@pytest.fixture
def yolo(root):
    for index in range(3):
        write(root / f'{index}.txt', f'{index % 2} .5 .5 .5 .5')
    return root


def write_labelme(root, labels, kind='rectangle'):
    for index, label in enumerate(labels):
        shape = dict(label=label, points=[[1, 2], [8, 9]], shape_type=kind)
        write(root / f'{index}.json', json.dumps(dict(shapes=[shape])))


@pytest.mark.parametrize(
    'table',
    [
        f'sep=,\n{TABLE}',
        TABLE.replace('.jpg', '.0'),
        f'My pets,\n,\n# May\n{TABLE}',
        f'```csv\n{TABLE}'.replace('\n', '\r'),
        TABLE.replace('big dog', '"big\ndog"'),
        'file;cat;big dog\n0.jpg;1;\n1.jpg;;1.00E+00\n2.jpg;FALSE;TRUE',
    ],
)
def test_a_table_from_a_spreadsheet(table, root):
    write(root / 'labels.csv', table)
    found = [item.instances[0].name for item in read(root, CLASSIFICATION).samples]
    assert found == ['cat', 'big dog', 'big dog']


@pytest.mark.parametrize(
    ('table', 'message'),
    [
        (TABLE.replace('cat', '#DIV/0!'), '0.jpg the classes #DIV/0!'),
        (TABLE.replace('cat', 'NaN'), '0.jpg the classes NaN'),
        ('file,cat,dog\n0.jpg,1,0\n1.jpg,0,yes', "only 0 and 1, not 'yes'"),
        ('file,label\n0.jpg,\n1.jpg,', 'gives its images no class'),
    ],
)
def test_a_cell_that_is_no_class_is_named(table, message, root):
    write(root / 'labels.csv', table)
    with pytest.raises(InputError, match=message):
        read(root, CLASSIFICATION)


@pytest.mark.parametrize(
    ('name', 'text', 'values'),
    [
        ('class_dict.csv', 'name;r;g;b;\nsky;1;2;3;\n;;;;\nroad;4.0;5;6;', [(1, 2, 3), (4, 5, 6)]),
        ('class_dict.csv', 'B,G,R,Name,Note\n3,2,1,sky,x\n6,5,4,road,', [(1, 2, 3), (4, 5, 6)]),
        ('class_dict.csv', 'sky,1,2,3\nroad,4,5,6', [(1, 2, 3), (4, 5, 6)]),
        ('_classes.csv', 'Classes\nClass\tPixel Value\nsky\t0\nroad\t7', [0, 7]),
    ],
)
def test_a_class_list_from_a_spreadsheet(name, text, values, tmp_path):
    write(tmp_path / name, text)
    listed = read_class_list(FileTree(tmp_path))
    assert (listed.names, listed.values) == (['sky', 'road'], values)


@pytest.mark.parametrize('label', [None, '', ' '])
def test_a_shape_needs_a_name(label, root):
    write_labelme(root, ['cat', label])
    with pytest.raises(InputError, match=r'1\.json.*without a name'):
        read(root)


@pytest.mark.parametrize(
    ('text', 'message'),
    [(b'names:\n  0: cat\n  1:', 'without a name'), ('names: [a, b]'.encode('utf-16'), 'UTF-8')],
)
def test_a_description_is_not_passed_over(text, message, yolo):
    (yolo / 'data.yaml').write_bytes(text)
    with pytest.raises(InputError, match=f'data.yaml.*{message}'):
        read(yolo)


def test_a_kind_of_shape_has_any_case(root):
    write_labelme(root, 'aaa', 'Rectangle ')
    assert read(root).samples[0].instances[0].box == [1, 2, 8, 9]


@pytest.mark.parametrize(
    'pair', [('a b', 'a\xa0b'), ('a b', 'a_b'), ('1', '1.0'), ('a', '\uff41'), ('a', 'a\0')]
)
def test_names_that_look_the_same_are_pointed_out(pair, root):
    write_labelme(root, [*pair, '10'])
    assert reported(read(root), FindingKind.ALIKE) == ['{!r} and {!r}'.format(*pair)]


def test_only_a_label_file_must_be_well_formed(yolo):
    write(yolo / 'settings.json', '// mine\n{}')
    write(yolo / 'layout.xml', '<a><b></a>')
    assert len(read(yolo).samples) == 3
    for name, text in {'0.json': '', 'val.json': '', 'a.json': '{"images": [', '1.xml': ''}.items():
        write(yolo / name, text)
        with pytest.raises(InputError, match=f'{name} is not'):
            read(yolo)
        (yolo / name).unlink()
