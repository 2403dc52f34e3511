"""Datasets as labelling tools and people leave them."""

import json
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from data_helpers import names, opened, picture, read, reported, write
from helpers import edit_json, snapshot
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lct_mm import InputError
from lct_mm.datasets import LcTDataset, LcTLoadMask
from lct_mm.datasets.formats.findings import FindingKind
from lct_mm.datasets.formats.mask_values import MaskCode
from lct_mm.tasks import CLASSIFICATION, DETECTION, SEGMENTATION


def coco(path, names, categories=((7, 'dog'), (0, 'cat'))):
    """Each image has a dog, in the same place."""
    content = dict(
        images=[dict(id=i, file_name=name, width=40, height=30) for i, name in enumerate(names)],
        categories=[dict(id=id_, name=name) for id_, name in categories],
        annotations=[
            dict(image_id=i, category_id=7, bbox=[2, 3, 10, 20]) for i in range(len(names))
        ],
    )
    write(path, json.dumps(content))
    return path


def xml(path, name='dog', box=(2, 3, 12, 23), size=(40, 30), filename='x.jpg'):
    edges = ''.join(
        f'<{k}>{v}</{k}>' for k, v in zip(('xmin', 'ymin', 'xmax', 'ymax'), box, strict=True)
    )
    write(
        path,
        f'<annotation><filename>{filename}</filename>\n<size><width>{size[0]}</width><height>'
        f'{size[1]}</height></size>\n<object><name>{name}</name><bndbox>{edges}</bndbox>'
        '<part><name>head</name></part></object></annotation>',
    )


def mask(path, values, mode='L'):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.array(values, np.uint8)[np.arange(1200).reshape(30, 40) % len(values)]
    Image.fromarray(pixels).convert(mode).save(path)


def boxes(manifest):
    return {(each.name, *each.box) for item in manifest.samples for each in item.instances}


LAYOUTS = {
    'COCO': ('annotations/instances_{}2017.json', '{}2017/{}', '{1}'),
    'CVAT': ('annotations/instances_{}.json', 'images/{}/{}', '{1}'),
    'Roboflow': ('{}/_annotations.coco.json', '{}/{}', '{1}'),
    'Windows paths': ('{}.json', 'images/{}/{}', 'C:\\Users\\me\\images\\{}\\{}'),
}


@pytest.mark.parametrize('layout', LAYOUTS)
def test_coco_layouts_with_namesakes_in_both_splits(layout, tmp_path):
    labels, images, stated = LAYOUTS[layout]
    for split in ('train', 'valid', 'test'):
        for name in ('1.jpg', '2.JPG'):
            picture(tmp_path / images.format(split, name))
        coco(tmp_path / labels.format(split), [stated.format(split, n) for n in ('1.jpg', '2.JPG')])
    write(tmp_path / 'captions.json', '{"images": [], "annotations": []}')
    write(tmp_path / '._train.json', '\0')
    manifest = read(tmp_path)
    assert manifest.classes == ['cat', 'dog']
    assert boxes(manifest) == {('dog', 2, 3, 12, 23)}
    assert all(item.split in str(item.image.relative_to(tmp_path)) for item in manifest.samples)
    assert (
        len(manifest.of('train')),
        len(manifest.of('val')),
        len(manifest.of('test')),
    ) == (
        2,
        2,
        2,
    )

    (tmp_path / images.format('valid', '1.jpg')).unlink()
    with pytest.raises(InputError, match=r'1 images are missing.*1\.jpg'):
        read(tmp_path)


def test_coco_as_people_save_it_and_a_seeded_split_that_touches_nothing(tmp_path):
    files = [f'é {index}.jpg' for index in range(10)]
    for name in files:
        picture(tmp_path / 'images' / unicodedata.normalize('NFD', name))
    path = coco(tmp_path / 'result.json', [f'../media/upload/1/{name}' for name in files])
    clean = read(tmp_path)

    def as_text(content):
        for entry in content['annotations']:
            entry.update(bbox=[f'{v}.0' for v in entry['bbox']], category_id='7', iscrowd='0')
            entry['image_id'] = float(entry['image_id'])
        content['images'][0].update(width='40.0', height=None)
        content['annotations'][1].update(bbox=[], segmentation=[[2, 3, 12, 3, '12', 23]])
        content['categories'] += [dict(id=9, name='pets', supercategory='none')]
        content['categories'][0].update(supercategory='pets')

    edit_json(path, as_text)
    path.write_bytes(
        b'\xef\xbb\xbf'
        + json.dumps(json.loads(path.read_text()), indent=1).replace('\n', '\r\n').encode()
    )
    before, saved = snapshot(tmp_path), read(tmp_path)
    assert (saved.classes, boxes(saved)) == (clean.classes, boxes(clean))
    assert not any(each.ignored for item in saved.samples for each in item.instances)
    assert (len(saved.of('val')), snapshot(tmp_path)) == (2, before)
    moved = shutil.copytree(tmp_path, tmp_path.with_name(f'{tmp_path.name}_val'))
    assert names(read(moved), 'val') == names(clean, 'val')

    dataset = LcTDataset(str(tmp_path), 'coco', 'val', dict(classes=saved.classes))
    assert [each['bbox_label'] for each in dataset.get_data_info(0)['instances']] == [1]


@pytest.mark.parametrize(
    ('change', 'message'),
    [
        (lambda c: c['annotations'][0].update(bbox=['2,5', 1, 1, 1]), "'2,5' where a number"),
        (lambda c: c['annotations'][0].update(category_id=3), 'category 3'),
        (lambda c: c['categories'][0].update(name=None), 'without a name'),
        (lambda c: c['images'][1].update(id=0), 'two images'),
        (lambda c: c['images'][0].pop('file_name'), 'not complete'),
    ],
)
def test_broken_coco_is_named(change, message, tmp_path):
    for name in 'ab':
        picture(tmp_path / f'{name}.jpg')
    edit_json(coco(tmp_path / 'a.json', ['a.jpg', 'b.jpg']), change)
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_ambiguity_names_the_flag_that_settles_it(tmp_path):
    for name in 'abc':
        picture(tmp_path / f'{name}.jpg')
        xml(tmp_path / f'{name}.xml')
    for kind in ('instances', 'keypoints'):
        coco(tmp_path / f'{kind}.json', ['a.jpg', 'b.jpg'])
    edit_json(tmp_path / 'keypoints.json', lambda c: c['annotations'].pop())
    with pytest.raises(InputError, match=r'both label.*--labels'):
        read(tmp_path)
    assert len(read(tmp_path, labels=['inst*', '*.xml']).samples) == 3
    edit_json(tmp_path / 'instances.json', lambda c: c['annotations'][0].update(image_id=1))
    with pytest.raises(InputError, match='--format coco or --format voc'):
        read(tmp_path, labels=['inst*', '*.xml'])
    assert len(read(tmp_path, labels=['inst*']).samples) == 2
    assert len(read(tmp_path, 'voc').samples) == 3
    with pytest.raises(InputError, match='no labels for this task'):
        read(tmp_path, 'masks')


def test_voc_xml_with_lists_and_every_finding(tmp_path):
    stems = ['a b', 'c.rf.1', 'empty', 'outside', 'copy', 'held', 'unlisted']
    for stem in stems:
        picture(tmp_path / f'JPEGImages/{stem}.jpg')
        box = dict(empty=(5, 5, 5, 9), outside=(-9, 3, 99.5, 23)).get(stem, (2, '3.0', 12, 23))
        xml(
            tmp_path / f'Annotations/{stem}.xml',
            ' dog ',
            box,
            (0, 0) if stem == 'held' else (40, 30),
        )
    shutil.copy(tmp_path / 'JPEGImages/held.jpg', tmp_path / 'JPEGImages/copy.jpg')
    write(tmp_path / 'ImageSets/Main/train.txt', '\ufeff' + '\r\n'.join(stems[:5]) + '\r\n\r\n')
    write(tmp_path / 'ImageSets/Main/val.txt', 'held')
    write(tmp_path / 'ImageSets/Layout/val.txt', 'unlisted')
    manifest = read(tmp_path)
    assert names(manifest, 'train') == ['a b.jpg', 'c.rf.1.jpg', 'empty.jpg', 'outside.jpg']
    assert boxes(manifest) == {('dog', 2, 3, 12, 23), ('dog', 0, 3, 40, 23)}
    assert {(each.kind, Path(each.file).stem) for each in manifest.findings} == {
        (FindingKind.EMPTY, 'empty'),
        (FindingKind.CLIPPED, 'outside'),
        (FindingKind.LEAKED, 'copy'),
        (FindingKind.NO_SPLIT, 'unlisted'),
    }


def test_a_misspelt_class_is_refused_with_both_spellings(tmp_path):
    for name in 'abc':
        picture(tmp_path / f'{name}.jpg')
        xml(tmp_path / f'{name}.xml', 'Platelets')
    both = "'Platelets' .the classes have 'Platelet'"
    with pytest.raises(InputError, match=both):
        LcTDataset(str(tmp_path), 'voc', 'train', dict(classes=('RBC', 'Platelet')))
    write(tmp_path / 'classes.txt', 'RBC\r\nPlatelet\r\n')
    with pytest.raises(InputError, match=both):
        read(tmp_path)


def test_unreadable_and_wrongly_sized_images_are_found(tmp_path):
    for name in 'abcd':
        picture(tmp_path / f'{name}.jpg', (20, 20) if name == 'b' else (40, 30))
        xml(tmp_path / f'{name}.xml', 'Dog' if name == 'c' else 'dog')
    write(tmp_path / 'a.jpg', '')
    manifest = opened(tmp_path)
    assert [f.file for f in manifest.findings if f.kind is FindingKind.UNREADABLE] == [
        'a.jpg',
        'b.jpg',
    ]
    assert reported(manifest, FindingKind.ALIKE) == ["'Dog' and 'dog'"]


def test_class_folders_where_a_class_is_called_train(tmp_path):
    for name in ('train', 'valley'):
        for index in range(5):
            picture(tmp_path / name / f'{index}.jpg')
    write(tmp_path / '.ipynb_checkpoints/a.jpg', '')
    manifest = read(tmp_path, CLASSIFICATION)
    assert manifest.classes == ['train', 'valley']
    assert sorted(item.instances[0].name for item in manifest.of('val')) == manifest.classes


#: Where images and masks lie, what a mask holds, a class list, flags, and the labels expected.
MASKS = {
    'beside': (
        '{}.jpg',
        '{}_mask.png',
        [0, 2, 1],
        ('_classes.csv', 'Pixel Value, Class\n0, a\n1, b\n2, c'),
        {},
        [0, 2, 1],
    ),
    'colours': (
        'JPEGImages/{}.png',
        'SegmentationClass/{}.png',
        [(9, 8, 7), (0, 0, 0)],
        ('labelmap.txt', '# label:color_rgb:parts:actions\nbackground:0,0,0::\nroad:9,8,7::'),
        {},
        [1, 0],
    ),
    'ignored': (
        'images/{}.jpg',
        'labels/{}.png',
        [0, 1, 2, 255],
        None,
        dict(ignore_label=2),
        [0, 1, 255, 255],
    ),
    'zero ignored': ('img/{}.jpg', 'gt/{}.png', [0, 1, 2], None, dict(ignore_label=0), [255, 0, 1]),
    'only black and white': ('img/{}_sat.jpg', 'img/{}_mask.png', [0, 255], None, {}, [0, 1]),
    'prefixes': ('images/img_0{}.png', 'masks/mask_0{}.png', [0, 2, 1], None, {}, [0, 2, 1]),
    'TIFF': ('images/{}.jpg', 'masks/{}.tif', [0, 2, 1], None, {}, [0, 2, 1]),
    'black and white': (
        'img/{}.jpg',
        'masks/{}.png',
        [(0, 0, 0), (255,) * 3],
        None,
        dict(mask_values=[0, 255]),
        [0, 1],
    ),
}


def write_masks(root, images, masks, values):
    for stem in 'abc':
        picture(root / images.format(stem))
        mask(root / masks.format(stem), values, 'L' if isinstance(values[0], int) else 'RGB')


@pytest.mark.parametrize('case', MASKS)
def test_masks_become_class_numbers(case, tmp_path):
    images, masks, values, class_list, flags, expected = MASKS[case]
    write_masks(tmp_path, images, masks, values)
    if class_list:
        write(tmp_path / class_list[0], class_list[1])
    manifest = read(tmp_path, SEGMENTATION, **flags)
    assert len(manifest.classes) == len(set(expected) - {255})
    arguments = dict(flags, mask_values=manifest.code.values, pipeline=[LcTLoadMask()])
    dataset = LcTDataset(str(tmp_path), 'masks', 'val', dict(classes=manifest.classes), **arguments)
    assert dataset[0]['gt_seg_map'][0, : len(values)].tolist() == expected


@pytest.mark.parametrize(
    ('values', 'classes', 'message'),
    [
        ([0, 1, *[255] * 20], None, '0, 1 and 255.*--mask-values'),
        ([0, 38, 75], None, '0, 38, 75.*--mask-values'),
        ([(0, 0, 0), (9, 8, 7)], None, r'\(9, 8, 7\).*labelmap'),
        ([0, 1, 11], ['a', 'b'], r'out of range.*--ignore-label.*11 in'),
    ],
)
def test_mask_values_are_not_guessed_at(values, classes, message, tmp_path):
    write_masks(tmp_path, 'images/{}.jpg', 'masks/{}.png', values)
    with pytest.raises(InputError, match=message):
        read(tmp_path, SEGMENTATION, classes=classes)


@given(
    st.lists(st.integers(0, 255), min_size=3, max_size=9, unique=True),
    st.sampled_from(['L', 'P', 'RGB']),
)
def test_any_values_map_to_their_places(tmp_path_factory, values, mode):
    mask(path := tmp_path_factory.mktemp('mask') / 'a.png', values, mode)
    labels = MaskCode(values[1:], ignored=values[:1]).read(path)
    assert labels[0, : len(values)].tolist() == [255, *range(len(values) - 1)]


@pytest.mark.parametrize(
    ('folder', 'task', 'counts'),
    [
        ('bccd', DETECTION, (205, 87, 3)),
        ('coco', DETECTION, (60, 40, 80)),
        ('camvid', SEGMENTATION, (184, 51, 11)),
        ('voc', SEGMENTATION, (60, 40, 21)),
        ('imagenette', CLASSIFICATION, (1500, 400, 10)),
    ],
)
def test_real_sets_are_read_as_they_lie(folder, task, counts, sample_data):
    manifest = read(sample_data / folder, task, ignore_label=11 if folder == 'camvid' else None)
    assert (len(manifest.of('train')), len(manifest.of('val')), len(manifest.classes)) == counts


def write_voc(root, stems):
    for stem in stems:
        picture(root / f'JPEGImages/{stem}.jpg')
        xml(root / f'Annotations/{stem}.xml')


@pytest.mark.parametrize(
    'lists',
    [
        dict(trainval='a b c', val='c', test='d withheld'),
        dict(Train='a b', Validation='c', Test='d'),
        dict(val='c', test='c d'),
        dict(train='a b d', val='c', test='d'),
    ],
    ids=str,
)
@pytest.mark.parametrize('kind', ['coco', 'voc'])
def test_no_list_lets_a_test_image_train(lists, kind, tmp_path):
    write_voc(tmp_path, 'abcd')
    coco(tmp_path / 'result.json', [f'{stem}.jpg' for stem in 'abcd'])
    for name, stems in lists.items():
        write(tmp_path / f'ImageSets/Main/{name}.txt', stems.replace(' ', '\n'))
    manifest = read(tmp_path, kind)
    assert (names(manifest, 'train'), names(manifest, 'val')) == (
        ['a.jpg', 'b.jpg'],
        ['c.jpg'],
    )


def test_a_line_may_name_its_folder_and_a_name_may_be_quoted_as_in_a_url(tmp_path):
    write_voc(tmp_path, ['x/a b', 'y/a b'])
    write(tmp_path / 'val.txt', 'y\\a%20b.jpg')
    assert [item.image.parent.name for item in read(tmp_path).of('val')] == ['y']


def test_one_image_is_not_labelled_twice(tmp_path):
    write_voc(tmp_path, ['x/a', 'x/b'])
    path = coco(tmp_path / 'result.json', ['x/a.jpg', 'x/b.jpg', 'y/a.jpg'])
    edit_json(path, lambda content: content['annotations'].pop())
    with pytest.raises(InputError, match='two sets of labels'):
        read(tmp_path, 'coco')
    coco(tmp_path / 'result.json', ['a.jpg', 'b.jpg'])
    coco(tmp_path / 'test.json', ['a.jpg'])
    manifest = read(tmp_path, 'coco')
    assert (names(manifest, 'test'), names(manifest, 'train')) == (['a.jpg'], ['b.jpg'])


def test_augmented_copies_stay_on_one_side_of_our_split(tmp_path):
    write_voc(tmp_path, [f'{photo}_jpg.rf.{copy}' for photo in 'abcde' for copy in range(3)])
    held_out = names(read(tmp_path), 'val')
    assert (len(held_out), len({name[0] for name in held_out})) == (3, 1)


def test_a_split_word_inside_a_name_yields_to_a_whole_one(tmp_path):
    write_voc(tmp_path, ['val/train_station/a', 'train/test_track/b'])
    assert (names(manifest := read(tmp_path), 'val'), names(manifest, 'train')) == (
        ['a.jpg'],
        ['b.jpg'],
    )


def test_splits_are_not_taken_for_classes(tmp_path):
    for split in ('training_set', 'val_data'):
        for name in ('cat', 'dog'):
            picture(tmp_path / 'nested' / split / name / 'a.jpg')
    picture(tmp_path / 'nested/training_set/configs/my_contact_sheet.png')
    assert read(tmp_path / 'nested', CLASSIFICATION).classes == ['cat', 'dog']
    for split in ('train', 'valid'):
        picture(tmp_path / 'flat' / split / 'a.jpg')
    with pytest.raises(InputError, match='no labels for this task'):
        read(tmp_path / 'flat', CLASSIFICATION)


@pytest.mark.parametrize(
    'class_list',
    [('labelmap.txt', 'sky:0,0,0::\nroad:9,8,7::'), ('label_colors.txt', '0 0 0 sky\n9 8 7 road')],
)
def test_a_palette_is_read_by_its_colours_where_the_list_gives_colours(class_list, tmp_path):
    write_masks(tmp_path, 'face_masks/images/{}.png', 'face_masks/gt/{}.png', [0, 1, 255])
    for path in (tmp_path / 'face_masks/gt').iterdir():
        (image := Image.open(path)).putpalette([9, 8, 7, 0, 0, 0, *[1] * 762])
        image.save(path)
    write(tmp_path / class_list[0], class_list[1])
    manifest = read(tmp_path, SEGMENTATION, labels=['*/gt/*'])
    arguments = dict(labels=['*/gt/*'], mask_values=manifest.code.values, pipeline=[LcTLoadMask()])
    dataset = LcTDataset(str(tmp_path), 'masks', 'val', dict(classes=manifest.classes), **arguments)
    assert dataset[0]['gt_seg_map'][0, :3].tolist() == [1, 0, 255]


@pytest.mark.parametrize(
    ('labelmap', 'classes', 'flags', 'message'),
    [
        ('sky:0,0,0::\nroad:9,8,7::', ['road', 'sky'], {}, 'has the order sky, road'),
        ('sky:0,0,0::\nroad:9,8,7::', None, dict(ignore_label=0), 'gives colours'),
        ('sky:0,0,0::\nroad:0,0,0::', None, {}, 'Two classes'),
        ('sky:0,0,0::\nroad:300,0,0::', None, {}, 'cannot be read as a class list'),
    ],
)
def test_a_class_list_that_would_mislabel_is_refused(labelmap, classes, flags, message, tmp_path):
    write_masks(tmp_path, 'images/{}.jpg', 'masks/{}.png', [(0, 0, 0), (9, 8, 7)])
    write(tmp_path / 'labelmap.txt', labelmap)
    with pytest.raises(InputError, match=message):
        read(tmp_path, SEGMENTATION, classes=classes, **flags)


SPOILERS = [Path.unlink, lambda path: path.write_bytes(b'')]


@pytest.mark.parametrize('spoil', SPOILERS)
@pytest.mark.parametrize('kind', ['coco', 'voc'])
def test_a_few_faulty_training_images_are_named_and_left_out(kind, spoil, tmp_path):
    stems = [*(f'train/{index}' for index in range(40)), 'val/a', 'val/b']
    write_voc(tmp_path, stems)
    coco(tmp_path / 'all.json', [f'{stem}.jpg' for stem in stems])

    def dataset(split, **options):
        options['split_file'] = str(tmp_path / 'splits.json')
        return LcTDataset(str(tmp_path), kind, split, dict(classes=['dog']), **options)

    for index in range(3):
        spoil(tmp_path / f'JPEGImages/train/{index}.jpg')
    assert len(reported(read(tmp_path, kind), FindingKind.MISSING, FindingKind.UNREADABLE)) == 3
    assert (len(dataset('train')), len(dataset('val'))) == (37, 2)
    spoil(tmp_path / 'JPEGImages/val/a.jpg')
    with pytest.raises(InputError, match=r'val split, 1 images.*--skip-faulty'):
        dataset('val')
    spoil(tmp_path / 'JPEGImages/train/3.jpg')
    with pytest.raises(InputError, match=r'train split, 4 images.*--skip-faulty'):
        read(tmp_path, kind)
    assert [len(dataset(split, skip_faulty=True)) for split in ('train', 'val')] == [36, 1]


@pytest.mark.parametrize('spoil', SPOILERS)
def test_an_image_that_we_held_out_is_not_left_out_unasked(spoil, tmp_path):
    write_voc(root := tmp_path / 'data', map(str, range(20)))
    spoil(read(root, record=tmp_path / 'splits.json').of('val')[0].image)
    with pytest.raises(InputError, match='--skip-faulty'):
        read(root, record=tmp_path / 'splits.json')


def test_a_folder_of_masks_belongs_to_the_one_that_it_is_named_after(tmp_path):
    for name in ('normal', 'abnormal'):
        write_masks(tmp_path, name + '/{}.png', name + '_mask/{}.tif', [0, 1])
    items = read(tmp_path, SEGMENTATION).samples
    assert [each.mask.parent.name for each in items] == [
        f'{each.image.parent.name}_mask' for each in items
    ]
    assert len(items) == 6


def test_the_flag_that_is_offered_for_two_sets_of_masks_keeps_every_split(tmp_path):
    for split in ('training', 'val'):
        for masks in ('1st_manual/{}_manual1.gif', 'mask/{}_mask.gif'):
            write_masks(tmp_path / split, 'images/{}.png', masks, [0, 1])
    with pytest.raises(InputError, match=r"--labels '\*/1st_manual/\*_manual1.gif' or --labels"):
        read(tmp_path, SEGMENTATION)
    assert len(read(tmp_path, SEGMENTATION, labels=['*/1st_manual/*_manual1.gif']).samples) == 6


def test_a_copy_of_a_label_file_is_no_second_opinion(tmp_path):
    for stem, split in dict(a='train', b='train', c='val').items():
        picture(tmp_path / f'images/{stem}.jpg')
        for folder in ('all', split):
            xml(tmp_path / folder / f'{stem}.xml')
    assert [item.split for item in read(tmp_path).samples] == ['train', 'train', 'val']
    xml(tmp_path / 'train/c.xml')
    assert [item.split for item in read(tmp_path).samples] == ['train', 'train', 'val']
    xml(tmp_path / 'all/a.xml', 'cat')
    with pytest.raises(InputError, match=r'all/a.xml.*both label'):
        read(tmp_path)


def test_a_missing_image_of_a_list_that_also_stands_for_validation_is_left_out(tmp_path):
    write_voc(tmp_path, map(str, range(10)))
    write(tmp_path / 'train.txt', '\n'.join(map(str, range(11))))
    write(tmp_path / 'obj.data', 'train = train.txt\nvalid = train.txt\nnames = obj.names')
    assert reported(read(tmp_path), FindingKind.MISSING, FindingKind.UNREADABLE) == [
        '10 (train.txt)'
    ]


@pytest.mark.parametrize('spoil', SPOILERS)
def test_a_faulty_test_image_stops_only_the_scoring_of_its_split(spoil, tmp_path):
    write_voc(tmp_path, ['train/a', 'val/b', 'test/c', 'test/d'])
    spoil(tmp_path / 'JPEGImages/test/d.jpg')
    assert len(reported(read(tmp_path), FindingKind.MISSING, FindingKind.UNREADABLE)) == 1
    options = dict(metainfo=dict(classes=['dog']), split_file=str(tmp_path / 'splits.json'))
    assert len(LcTDataset(str(tmp_path), 'voc', 'val', **options)) == 1
    with pytest.raises(InputError, match=r'test split.*--skip-faulty'):
        LcTDataset(str(tmp_path), 'voc', 'test', **options)
    with pytest.raises(InputError, match='--skip-faulty'):
        read(tmp_path, splits=dict(val=['Annotations/test', 'Annotations/val']))


def test_a_mask_is_scaled_to_an_image_of_its_shape_only(tmp_path):
    write_masks(tmp_path, 'images/{}.jpg', 'masks/{}.png', [0, 1])
    picture(tmp_path / 'images/a.jpg', (80, 60))
    assert reported(read(tmp_path, SEGMENTATION), FindingKind.SCALED) == ['masks/a.png']
    dataset = LcTDataset(
        str(tmp_path), 'masks', 'all', dict(classes='xy'), pipeline=[LcTLoadMask()]
    )
    assert dataset[0]['gt_seg_map'].tolist() == [[0, 0, 1, 1] * 20] * 60
    for size in ((80, 80), (41, 30)):
        picture(tmp_path / 'images/a.jpg', size)
        with pytest.raises(InputError, match='labels are for 40×30'):
            read(tmp_path, SEGMENTATION)


def test_masks_of_another_kind_are_named_and_those_of_a_lost_split_are_refused(tmp_path):
    write_masks(tmp_path, 'images/{}.jpg', 'masks/{}.png', [0, 1])
    mask(tmp_path / 'masks_root/a_root.png', [0, 1])
    assert reported(read(tmp_path, SEGMENTATION), FindingKind.ORPHAN) == ['masks_root/a_root.png']
    mask(tmp_path / 'masks_val/d.png', [0, 1])
    with pytest.raises(InputError, match=r'missing.*d\.png'):
        read(tmp_path, SEGMENTATION)
