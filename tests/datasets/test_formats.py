"""One dataset, saved by each tool, gives the same boxes and masks."""

import base64
import io
import json

import numpy as np
import pytest
import torch
from data_helpers import names, opened, picture, read, reported, write
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from lct_mm import InputError
from lct_mm.datasets import LcTDataset, LcTLoadMask
from lct_mm.datasets.custom.contact_sheet import read_mask
from lct_mm.datasets.formats.findings import FindingKind
from lct_mm.tasks import CLASSIFICATION, SEGMENTATION
from lct_mm.upstream.coco_metric import LcTCocoMetric

CLASSES = ('cat', 'no')  # YAML has a meaning of its own for the second
WIDTH, HEIGHT = 40, 30


def corners(box):
    left, top, right, bottom = box
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def as_coco(images):
    objects = [(number, *each) for number, found in enumerate(images.values()) for each in found]
    content = dict(
        images=[
            dict(id=i, file_name=f'{n}.png', width=-1, height=-1) for i, n in enumerate(images)
        ],
        categories=[dict(id=i, name=name) for i, name in enumerate(CLASSES)],
        annotations=[
            dict(image_id=number, category_id=label, segmentation=[np.ravel(corners(box)).tolist()])
            for number, label, box in objects
        ],
    )
    return {'labels.json': json.dumps(content, indent=1)}


def as_voc(images):
    def entry(label, box):
        edges = zip(('xmin', 'ymin', 'xmax', 'ymax'), box, strict=True)
        points = (f'<x{i}>{x}</x{i}><y{i}>{y}</y{i}>' for i, (x, y) in enumerate(corners(box), 1))
        return (
            f'<object><name>{CLASSES[label]}</name><polygon>{"".join(points)}</polygon>\n'
            f'<bndbox>{"".join(f"<{k}>{v}</{k}>" for k, v in edges)}</bndbox></object>'
        )

    return {
        f'{name}.xml': f'<annotation>{"".join(entry(*each) for each in found)}</annotation>'
        for name, found in images.items()
    }


def as_cvat(images):
    def polygon(label, box):
        points = ';'.join(f'{x}.00,{y}.00' for x, y in corners(box))
        return f'<polygon label="{CLASSES[label]}" points="{points}" z_order="0"/>\n'

    entries = (
        f'<image name="{name}.png" width="{WIDTH}" height="{HEIGHT}">'
        f'{"".join(polygon(*each) for each in found)}</image>'
        for name, found in images.items()
    )
    return {'annotations.xml': f'<annotations>{"".join(entries)}</annotations>'}


def as_labelme(images):
    def shape(label, box):
        return dict(label=CLASSES[label], points=[box[2:], box[:2]], shape_type='rectangle')

    return {
        f'{name}.json': json.dumps(dict(shapes=[shape(*each) for each in found]), indent=1)
        for name, found in images.items()
    }


def as_yolo(images):
    def row(label, box):
        return f'{label} ' + ' '.join(f'{x / WIDTH:.8f} {y / HEIGHT:.8f}' for x, y in corners(box))

    files = {f'labels/{n}.txt': '\n'.join(row(*each) for each in f) for n, f in images.items()}
    return files | {'data.yaml': 'names:\n  0: cat\n  1: no\ndownload: touch downloaded\n'}


WRITERS = dict(coco=as_coco, voc=as_voc, cvat=as_cvat, labelme=as_labelme, yolo=as_yolo)
#: How an editor may save a text.
SAVINGS = [str, lambda text: '\ufeff' + text.replace('\n', '\r\n\r\n') + '\r\n']


def span(limit):
    return st.lists(st.integers(0, limit), min_size=2, max_size=2, unique=True).map(sorted)


objects = st.tuples(
    st.integers(0, 1),
    st.tuples(span(WIDTH), span(HEIGHT)).map(lambda s: (s[0][0], s[1][0], s[0][1], s[1][1])),
)


def coco_score(dataset, **options):
    """Of the truth, given as the prediction."""
    metric = LcTCocoMetric(**options)
    metric.dataset_meta = dataset.metainfo
    for info in map(dataset.get_data_info, range(len(dataset))):
        found = dict(
            bboxes=torch.tensor([each['bbox'] for each in info['instances']]),
            labels=torch.tensor([each['bbox_label'] for each in info['instances']]),
            scores=torch.ones(len(info['instances'])),
        )
        metric.process({}, [dict(info, ori_shape=(HEIGHT, WIDTH), pred_instances=found)])
    return metric.evaluate(len(dataset))['coco/bbox_mAP']


@settings(max_examples=8)
@given(
    st.lists(st.lists(objects, min_size=1, max_size=3, unique=True), min_size=2, max_size=3),
    st.sampled_from(SAVINGS),
    st.booleans(),
)
def test_every_format_gives_the_same_boxes_and_masks(tmp_path_factory, scenes, saved, upper):
    images = {f'é {index}': found for index, found in enumerate(scenes)}
    painted = {}
    for kind, writer in WRITERS.items():
        root = tmp_path_factory.mktemp(kind)
        for name in images:
            picture(root / f'images/{name}.png')
        for name, text in writer(images).items():
            write(root / (name.upper() if upper else name), saved(text))
        assert opened(root, classes=CLASSES).format == kind
        boxes = LcTDataset(str(root), kind, 'all', dict(classes=CLASSES))
        options = dict(as_masks=True, pipeline=[LcTLoadMask()])
        masks = LcTDataset(
            str(root), kind, 'all', dict(classes=('background', *CLASSES)), **options
        )
        for index, found in enumerate(scenes):
            instances = boxes.get_data_info(index)['instances']
            assert [each['bbox_label'] for each in instances] == [label for label, _ in found]
            assert np.allclose(
                [each['bbox'] for each in instances], [b for _, b in found], atol=1e-4
            )
            expected, layers = np.zeros((2, HEIGHT, WIDTH))
            for label, (left, top, right, bottom) in found:
                expected[top:bottom, left:right] = label + 1
                layers[top:bottom, left:right] += 1
            mask = masks[index]['gt_seg_map']
            assert (mask == expected)[layers < 2].all()
            assert (mask == painted.setdefault(index, mask)).all()
        assert coco_score(boxes) == 1
        assert not (root / 'downloaded').exists()


def test_a_later_shape_covers_an_earlier_one_unless_that_lies_inside_it(tmp_path):
    scene = [(0, (2, 2, 4, 4)), (0, (18, 0, 30, 10)), (1, (0, 0, 20, 20))]
    write(tmp_path / 'labels.json', as_coco(dict(a=scene))['labels.json'])
    picture(tmp_path / 'a.png')
    manifest = read(tmp_path, SEGMENTATION)
    assert read_mask(manifest.samples[0], manifest)[3, [0, 3, 19, 25]].tolist() == [2, 1, 2, 1]


def found_in(manifest, name):
    (item,) = [each for each in manifest.samples if each.image.stem == name]
    return [(each.name, *np.round(each.box, 1)) for each in item.instances]


@pytest.mark.parametrize(
    ('images', 'labels', 'files'),
    [
        (
            'images/{}',
            'labels/{}',
            {'my.yml': 'path: /far\ntrain: images/a\nval: [images/b]\nnames: [x]'},
        ),
        (
            '{}/images',
            '{}/labels',
            {'data.yaml': 'train: ../a/images\nval: ../b/images\nnames: [x]'},
        ),
        (
            '{}',
            '{}',
            {
                'obj.data': 'train = data/one.txt\nvalid = data/two.txt\nnames = data/obj.names',
                'obj.names': 'x\n',
                'one.txt': 'data/a/1.jpg\ndata/a/2.jpg',
                'two.txt': 'C:\\data\\b\\1.jpg',
            },
        ),
    ],
)
def test_yolo_layouts_whose_description_alone_tells_the_splits(images, labels, files, tmp_path):
    for folder, name in ('a1', 'a2', 'b1'):
        picture(tmp_path / images.format(folder) / f'{name}.jpg')
    for folder, row in (('a', '0 .5 .5 .5 .2'), ('b', '0,0.25,0.5,0.5,1,0.9')):
        write(tmp_path / labels.format(folder) / '1.txt', row)
    for name, text in files.items():
        write(tmp_path / name, text)
    manifest = read(tmp_path)
    assert (names(manifest, 'train'), names(manifest, 'val')) == (
        ['1.jpg', '2.jpg'],
        ['1.jpg'],
    )
    assert [[(e.name, *e.box) for e in item.instances] for item in manifest.samples] == [
        [('x', 10, 12, 30, 18)],
        [('x', 0, 0, 20, 30)],
        [],
    ]
    assert reported(manifest, FindingKind.BACKGROUND) == [f'{images.format("a")}/2.jpg']


@pytest.mark.parametrize(
    ('row', 'message'),
    [
        ('0 20 15 8 8', 'coordinate 20'),
        ('2 .5 .5 .1 .1', 'class 2.*0 to 1'),
        ('0 0,5 0,5 0,1 0,1', "'0,5' where a number"),
        ('0 .5 .5 .1', 'has the row'),
    ],
)
def test_a_faulty_yolo_row_is_named(row, message, tmp_path):
    for name, text in dict(a='0 .5 .5 .1 .1', b=row).items():
        picture(tmp_path / f'{name}.jpg')
        write(tmp_path / f'{name}.txt', text)
    write(tmp_path / 'classes.txt', 'cat\ndog')
    with pytest.raises(InputError, match=f'b.txt.*{message}'):
        read(tmp_path)


def test_unfinished_labelling_gives_no_backgrounds(tmp_path):
    for name in ('a.jfif', 'a.jpg', 'b.jpg', 'c.jpg', 'd.jpg', 'e.jpg'):
        picture(tmp_path / 'images' / name)
    picture(tmp_path / 'masks/a.png')
    for name in 'ab':
        write(tmp_path / f'labels/{name}.txt', '0 .5 .5 .5 .2')
    assert [item.image.name for item in read(tmp_path).samples] == ['a.jpg', 'b.jpg']


def test_one_unfinished_folder_leaves_no_backgrounds_in_another(tmp_path):
    for name in ('train/a', 'train/b', 'train/c', 'val/d', 'val/e'):
        picture(tmp_path / f'{name}.jpg')
    for name in ('train/a', 'val/d'):
        write(tmp_path / f'{name}.txt', '0 .5 .5 .5 .2')
    assert reported(read(tmp_path), FindingKind.UNLABELLED) == [
        'train/b.jpg',
        'train/c.jpg',
        'val/e.jpg',
    ]


def test_numbered_classes_take_the_names_given(tmp_path):
    for label, name in enumerate('ab'):
        picture(tmp_path / f'{name}.jpg')
        write(tmp_path / f'{name}.txt', f'{label} .5 .5 .5 .2')
    assert found_in(read(tmp_path, classes=['dog', 'cat']), 'b') == [('cat', 10, 12, 30, 18)]
    with pytest.raises(InputError, match='only boxes'):
        read(tmp_path, SEGMENTATION)


def test_cvat_shapes_subsets_and_tracks(tmp_path):
    shapes = """<box label="a" xtl="10" ytl="12" xbr="30" ybr="18" rotation="90.0"/>
        <ellipse label="b" cx="20" cy="15" rx="4" ry="2"/><points label="c" points="1,1"/>
        <mask label="d" rle="1, 2, 3" left="5" top="6" width="3" height="2"/>"""
    track = '<track label="a"><box frame="7" outside="{}" xtl="1" ytl="2" xbr="3" ybr="4"/></track>'
    write(
        tmp_path / 'annotations.xml',
        f'<annotations><image name="x.jpg" subset="Train" width="40" height="30">{shapes}</image>'
        '<image name="y.jpg" subset="Validation"><box label="a" xtl="1" ytl="1" xbr="2" ybr="2"/>'
        '</image></annotations>',
    )
    write(tmp_path / 'test.xml', f'<annotations>{track.format(0)}{track.format(1)}</annotations>')
    for name in ('x', 'y', 'frame_000007'):
        picture(tmp_path / f'images/{name}.jpg')
    manifest = read(tmp_path)
    expected = [('a', 17, 5, 23, 25), ('b', 16, 13, 24, 17), ('d', 6, 6, 8, 7)]
    assert found_in(manifest, 'x') == expected
    assert found_in(manifest, 'frame_000007') == [('a', 1, 2, 3, 4)]
    assert names(manifest, 'val') == ['y.jpg']
    assert [
        len(reported(manifest, kind)) for kind in (FindingKind.ROTATED, FindingKind.NO_AREA)
    ] == [1, 1]


def test_a_rotated_box_in_coco_json_becomes_the_upright_one_around_it(tmp_path):
    content = json.loads(as_coco(dict(a=[], b=[]))['labels.json'])
    rotated = dict(bbox=[10, 12, 20, 6], attributes=dict(rotation=90.0))
    content['annotations'] = [dict(image_id=0, category_id=0, **rotated)]
    write(tmp_path / 'labels.json', json.dumps(content))
    for name in 'ab':
        picture(tmp_path / f'{name}.png')
    assert found_in(read(tmp_path), 'a') == [('cat', 17, 5, 23, 25)]


def test_labelme_groups_circles_masks_and_ignored_regions(tmp_path):
    Image.new('1', (2, 3), 1).save(patch := io.BytesIO(), 'PNG')
    shapes = [
        dict(label='a', points=corners((0, 0, 2, 2)), group_id=1),
        dict(label='a', points=corners((4, 4, 6, 6)), group_id=1),
        dict(label='b', points=[[20, 15], [23, 19]], shape_type='circle'),
        dict(label='c', points=[[30, 1], [31, 3]], shape_type='mask'),
        dict(label='__ignore__', points=corners((0, 28, 2, 30))),
    ]
    shapes[3]['mask'] = base64.b64encode(patch.getvalue()).decode()
    for name in 'xy':
        picture(tmp_path / f'{name}.jpg')
        write(
            tmp_path / f'{name}.json',
            json.dumps(dict(shapes=shapes, imageHeight=30, imageWidth=40)),
        )
    expected = [('a', 0, 0, 6, 6), ('b', 15, 10, 25, 20), ('c', 30, 1, 32, 4)]
    assert found_in(read(tmp_path), 'x')[:3] == expected
    manifest = read(tmp_path, SEGMENTATION)
    assert manifest.classes == ['background', 'a', 'b', 'c']
    mask = read_mask(manifest.samples[0], manifest)
    assert mask[[1, 3, 5, 15, 2, 29], [1, 3, 5, 20, 30, 0]].tolist() == [1, 0, 1, 2, 3, 255]


@pytest.mark.parametrize(
    'table',
    [
        'filename, cat, dog\n0.jpg, 1, 0\n1.jpg, 0, 1\n2.jpg, 0, 1',
        '\ufeffID;Width;Label\r\n\r\n0;40;cat\r\n1;40;dog\r\n2;40;dog\r\n;;\r\n',
        'cat\timages/0.JPG\ndog\timages/1.JPG\ndog\timages/2.JPG',
        ',file,class\n2,0.jpg,cat\n1,1.jpg,dog\n0,2.jpg,"dog"',
    ],
)
def test_tables_of_classes(table, tmp_path):
    for index in range(3):
        picture(tmp_path / f'images/{index}.jpg')
    write(tmp_path / 'labels.csv', table)
    manifest = read(tmp_path, CLASSIFICATION)
    assert [item.instances[0].name for item in manifest.samples] == ['cat', 'dog', 'dog']


@pytest.mark.parametrize(
    ('table', 'message'),
    [
        ('file,cat,dog\n0.jpg,1,1', 'the classes cat, dog'),
        ('file,colour,kind\n0.jpg,red,cat', 'columns colour, kind'),
        ('file,label,split\n0.jpg,cat,fold0', "split 'fold0'"),
    ],
)
def test_a_table_is_not_guessed_at(table, message, tmp_path):
    picture(tmp_path / '0.jpg')
    write(tmp_path / 'labels.csv', table)
    with pytest.raises(InputError, match=message):
        read(tmp_path, CLASSIFICATION)


@pytest.mark.parametrize(
    'kinds',
    [dict(labelIds=[7, 26, 1]), dict(labelIds=[8] * 3, labelTrainIds=[0, 13, 255])],
    ids=len,
)
def test_cityscapes(kinds, tmp_path):
    for split in ('train', 'val'):
        picture(tmp_path / f'leftImg8bit/{split}/ulm/ulm_0_leftImg8bit.png', (3, 1))
        picture(tmp_path / f'gtFine/{split}/ulm/ulm_0_gtFine_color.png', (3, 1))
        for kind, values in kinds.items():
            mask = Image.fromarray(np.uint8([values]))
            mask.save(tmp_path / f'gtFine/{split}/ulm/ulm_0_gtFine_{kind}.png')
    manifest = read(tmp_path, SEGMENTATION)
    options = dict(mask_values=manifest.code.values, pipeline=[LcTLoadMask()])
    dataset = LcTDataset(
        str(tmp_path), 'cityscapes', 'val', dict(classes=manifest.classes), **options
    )
    assert (dataset[0]['gt_seg_map'].tolist(), manifest.classes[13]) == ([[0, 13, 255]], 'car')


def test_cityscapes_layout_with_classes_of_ones_own(tmp_path):
    (tmp_path / 'gtFine').mkdir()
    for name in 'ab':
        picture(tmp_path / f'imgsFine/leftImg8bit/{name}_leftImg8bit.jpg', (3, 1))
        Image.fromarray(np.uint8([[0, 2, 1]])).save(tmp_path / f'gtFine/{name}_gtFine_labelIds.png')
    write(tmp_path / 'label_colors.txt', '0 0 0 background\n9 9 0 cat\n0 9 9 big dog')
    manifest = read(tmp_path, SEGMENTATION)
    assert manifest.classes == ['background', 'cat', 'big dog']
    assert read_mask(manifest.samples[0], manifest).tolist() == [[0, 2, 1]]


def test_odd_class_names_are_kept_and_other_files_are_named(tmp_path):
    for name in ('.22', '9\xa0mm', '.old'):
        for index in range(2):
            picture(tmp_path / name / f'{index}.jpg')
    write(tmp_path / '.22/scan.dcm', '')
    manifest = read(tmp_path, CLASSIFICATION)
    assert manifest.classes == ['.22', '9\xa0mm']
    assert reported(manifest, FindingKind.OTHER_FILE) == ['.old', '.22/scan.dcm']


def test_the_cap_on_detections_can_follow_dense_data(tmp_path):
    grid = [(0, (x, y, x + 2, y + 2)) for x in range(0, 40, 2) for y in range(0, 30, 2)]
    write(tmp_path / 'labels.json', as_coco(dict(a=grid))['labels.json'])
    picture(tmp_path / 'a.png')
    dataset = LcTDataset(str(tmp_path), 'coco', 'all', dict(classes=CLASSES))
    assert (coco_score(dataset), coco_score(dataset, proposal_nums=(1, 10, 450))) == (0.337, 1)
