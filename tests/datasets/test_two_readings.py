"""Where a dataset can be read in two ways, the right one is taken, or `new` asks."""

import json
import shutil

import numpy as np
import pytest
from data_helpers import names, opened, picture, read, reported, write
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from lct_mm import InputError
from lct_mm.datasets import LcTDataset
from lct_mm.datasets.formats.findings import FindingKind
from lct_mm.tasks import CLASSIFICATION, SEGMENTATION


def yolo(root, row='0 .5 .5 .5 .2', folder='', count=12):
    for index in range(count):
        picture(root / folder / f'images/{index}.jpg')
        write(root / folder / f'labels/{index}.txt', row)
    return root


def coco(path, boxes):
    """``boxes`` has each image's one box."""
    content = dict(
        images=[dict(id=at, file_name=name) for at, name in enumerate(boxes)],
        annotations=[
            dict(image_id=at, category_id=1, bbox=box) for at, box in enumerate(boxes.values())
        ],
        categories=[dict(id=1, name='dog')],
    )
    write(path, json.dumps(content))


def classes_of(manifest):
    return {sample.image.stem: sample.instances[0].name for sample in manifest.samples}


def film(root, name, seed, frames=12):
    """A slow pan across one scene. ``name`` takes the frame's number."""
    patches = np.random.default_rng(seed).integers(256, size=(6, 30, 3), dtype=np.uint8)
    scene = Image.fromarray(patches).resize((480, 96), Image.Resampling.BICUBIC)
    for frame in range(frames):
        (path := root / name.format(frame)).parent.mkdir(parents=True, exist_ok=True)
        scene.crop((3 * frame, 0, 3 * frame + 96, 96)).save(path)


@pytest.mark.parametrize('name', ['{clip}_frame_{{:04}}.jpg', 'take{clip}x-{{}}.jpg'])
def test_a_clip_stays_on_one_side(name, tmp_path):
    for clip in range(10):
        film(tmp_path / 'ab'[clip % 2], name.format(clip=clip), clip)
    manifest = read(tmp_path, CLASSIFICATION)
    train, val = ({n.replace('take', '')[0] for n in names(manifest, s)} for s in ('train', 'val'))
    assert (len(train), len(val), train & val) == (8, 2, set())


def test_a_single_clip_is_cut_into_long_stretches(tmp_path):
    film(tmp_path, '{:03}.jpg', 0, frames=50)
    for frame in range(50):
        write(tmp_path / f'{frame:03}.txt', '0 .5 .5 .5 .2')
    assert names(read(tmp_path), 'val') == [f'{frame:03}.jpg' for frame in range(40, 50)]


def test_a_description_without_names_still_states_the_split(tmp_path):
    yolo(yolo(tmp_path, folder='A'), folder='B', count=3)
    write(tmp_path / 'data.yaml', 'train: A/images\nval: B/images\nnc: 1')
    assert [sample.image.parts[-3] for sample in read(tmp_path).of('val')] == ['B'] * 3


def test_a_column_that_flags_the_validation_rows(tmp_path):
    for index in range(6):
        picture(tmp_path / f'{index}.jpg')
    rows = [f'{index}.jpg,{"ab"[index % 2]},{index > 2}' for index in range(6)]
    write(tmp_path / 'labels.csv', '\n'.join(['file,label,is_valid', *rows]))
    assert names(read(tmp_path, CLASSIFICATION), 'val') == ['3.jpg', '4.jpg', '5.jpg']


def test_a_file_of_splits_is_kept_or_named(tmp_path):
    write(yolo(tmp_path) / 'train_test_split.yaml', 'train: [0, 1, 2, 3, 4]\ntest: [5, 6]')
    assert names(read(tmp_path), 'test') == ['5.jpg', '6.jpg']
    write(tmp_path / 'train_test_split.yaml', 'train: [x]\ntest: [y]')
    with pytest.raises(InputError, match=r'train_test_split.yaml seems to state a split'):
        read(tmp_path)


def test_label_studios_ids_name_the_classes_and_a_blank_line_is_asked_about(tmp_path):
    write(yolo(tmp_path, '1 .5 .5 .5 .2') / 'classes.txt', 'dog\n\ncat\nfox')
    with pytest.raises(InputError, match='blank line'):
        read(tmp_path)
    categories = [dict(id=1, name='dog'), dict(id=0, name='cat')]
    write(tmp_path / 'notes.json', json.dumps(dict(categories=categories)))
    assert set(classes_of(read(tmp_path)).values()) == {'dog'}


def test_rows_with_keypoints_give_their_boxes_or_a_question(tmp_path):
    def box(**flags):
        return read(tmp_path, **flags).samples[0].instances[0].box

    yolo(tmp_path, '0 .5 .5 .5 .2 .4 .5 2 .6 .5 1')
    assert box() == [10, 12, 30, 18]
    yolo(tmp_path, '0 .5 .5 .5 .2 .4 .5 .6 .5')
    with pytest.raises(InputError, match='--format yolo_pose or --format yolo_polygons'):
        box()
    assert box(format='yolo_pose') == [10, 12, 30, 18]
    assert box(format='yolo_polygons') == [16, 6, 24, 15]


@pytest.mark.parametrize(
    ('box', 'cause'),
    [
        ([20, 10, 35, 25], 'two corners'),
        ([0.1, 0.1, 0.5, 0.5], 'fractions'),
        ([30, 20, 25, 18], 'resized'),
    ],
)
def test_boxes_that_are_implausible_in_bulk_name_the_cause(box, cause, tmp_path):
    for index in range(12):
        picture(tmp_path / f'{index}.jpg')
    coco(tmp_path / 'labels.json', {f'{index}.jpg': box for index in range(12)})
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


@settings(max_examples=10)
@given(st.permutations(range(6)), st.sampled_from(['', 'index', 'Unnamed: 0']))
def test_a_row_index_never_names_the_images(tmp_path_factory, order, title):
    root = tmp_path_factory.mktemp('table')
    for index in order:
        picture(root / f'{index}.png')
    rows = [f'{row},{index},{"ab"[index % 2]}' for row, index in enumerate(order)]
    write(root / 'labels.csv', '\n'.join([f'{title},id,label', *rows]))
    assert classes_of(read(root, CLASSIFICATION)) == {str(n): 'ab'[n % 2] for n in order}


def test_a_table_does_not_override_class_folders(tmp_path):
    for index in range(6):
        picture(tmp_path / 'ab'[index % 2] / f'{index}.jpg')
    rows = [f'{index}.jpg,{"xy"[index // 3]}' for index in range(6)]
    write(tmp_path / 'cameras.csv', '\n'.join(['file,camera', *rows]))
    with pytest.raises(InputError, match='--format csv or --format folders'):
        read(tmp_path, CLASSIFICATION)


def test_masks_that_mark_objects_with_1_and_with_255_are_asked_about(tmp_path):
    for index in range(6):
        picture(tmp_path / f'{index}.jpg')
        mask = np.eye(30, 40, dtype=np.uint8) * (255 if index else 1)
        Image.fromarray(mask).save(tmp_path / f'{index}_mask.png')
    with pytest.raises(InputError, match='--mask-threshold 1'):
        read(tmp_path, SEGMENTATION)
    manifest = read(tmp_path, SEGMENTATION, mask_threshold=1)
    assert [manifest.code.read(sample.mask).sum() for sample in manifest.samples] == [30] * 6


def test_an_export_must_agree_with_the_files_that_it_was_made_from(tmp_path):
    def label(name, right):
        shape = dict(label='dog', points=[[2, 3], [right, 23]], shape_type='rectangle')
        write(tmp_path / f'{name}.json', json.dumps(dict(shapes=[shape])))

    for name in 'ab':
        picture(tmp_path / f'{name}.jpg')
        label(name, 12)
    coco(tmp_path / 'export.json', {f'{name}.jpg': [2, 3, 10, 20] for name in 'ab'})
    assert len(read(tmp_path).samples) == 2
    label('b', 30)
    with pytest.raises(InputError, match='--format coco or --format labelme'):
        read(tmp_path)


@pytest.mark.parametrize('kind', ['coco', 'yolo'])
def test_the_labels_of_a_deleted_image_go_to_no_namesake(kind, tmp_path):
    files = [f'cam{camera}/{index}.png' for camera in (1, 2) for index in range(12)]
    for name in files:
        picture(tmp_path / 'images' / name)
        write(tmp_path / 'labels' / name.replace('png', 'txt'), f'0 .{name[3]}5 .5 .1 .2')
    coco(tmp_path / 'all.json', {name: [4 * int(name[3]), 12, 4, 6] for name in files})
    (tmp_path / 'images/cam1/3.png').unlink()
    manifest = read(tmp_path, kind)
    (finding,) = reported(manifest, FindingKind.MISSING, FindingKind.ORPHAN)
    assert 'cam1/3' in finding
    for sample in manifest.samples:
        assert sample.instances[0].box[0] == pytest.approx(4 * int(sample.image.parent.name[3]))


@pytest.mark.parametrize(
    ('files', 'message'),
    [
        (['a/1.jpg', 'a/1_mask.png', 'b/2.jpg'], 'looks like a mask'),
        (['a/1.jpg', 'a/1.png', 'b/2.jpg', 'b/2.png'], 'one may be a mask'),
        (['Dataset/0/1.jpg', 'Dataset/1/2.jpg', 'Examples/3.jpg'], 'Dataset would be a class'),
        (['doc/images/1.jpg', 'src/data/images/2.jpg'], 'doc would be a class'),
    ],
)
def test_folders_that_are_hardly_classes_are_asked_about(files, message, tmp_path):
    for name in files:
        picture(tmp_path / name)
    write(tmp_path / 'notes.csv', 'day,weather\nMonday,rain')
    with pytest.raises(InputError, match=f'{message}.*--format folders'):
        read(tmp_path, CLASSIFICATION)


def test_one_photo_in_two_classes_is_reported(tmp_path):
    for index in range(6):
        picture(tmp_path / 'ab'[index % 2] / f'{index}.jpg')
    shutil.copy(tmp_path / 'a/0.jpg', tmp_path / 'b/again.jpg')
    found = reported(read(tmp_path, CLASSIFICATION), FindingKind.TWO_CLASSES)
    assert found == ['a/0.jpg and b/again.jpg']


def test_a_run_reads_the_recorded_sources_with_their_corrections_and_additions(tmp_path):
    root, record = yolo(tmp_path / 'data'), tmp_path / 'splits.json'
    read(root, record=record)

    def widths():
        options = dict(metainfo=dict(classes=['dog']), split_file=str(record))
        datasets = [LcTDataset(str(root), 'yolo', split, **options) for split in ('train', 'val')]
        infos = [data.get_data_info(at) for data in datasets for at in range(len(data))]
        return sorted(round(np.ptp(info['instances'][0]['bbox'][::2])) for info in infos)

    assert widths() == [20] * 12
    yolo(root, '0 .5 .5 .1 .1', folder='guesses')
    write(root / 'labels/0.txt', '0 .5 .5 1 .2')
    picture(root / 'images/new.jpg')
    write(root / 'labels/new.txt', '0 .5 .5 .25 .2')
    assert widths() == [10, *[20] * 11, 40]


def test_photos_that_differ_only_in_colour_are_no_copies(tmp_path):
    for split, name, colour in (('train', 'a', (200, 100, 100)), ('val', 'b', (100, 150, 100))):
        (image := Image.new('RGB', (64, 64), 'white')).paste(colour, (16, 16, 48, 48))
        (tmp_path / split / name).mkdir(parents=True)
        image.save(tmp_path / split / name / '1.png')
    assert names(opened(tmp_path, CLASSIFICATION), 'train') == ['1.png']


def test_a_fixed_cameras_frames_keep_their_sides_as_jpeg(tmp_path):
    root, record = tmp_path / 'data', tmp_path / 'splits.json'
    for index in range(20):
        frame = Image.linear_gradient('L').convert('RGB')
        frame.paste('red', (12 * index, 100, 12 * index + 6, 106))
        (root / 'ab'[index % 2]).mkdir(parents=True, exist_ok=True)
        frame.save(root / 'ab'[index % 2] / f'{chr(97 + index)}.png')
    before = {s.image.stem: s.split for s in read(root, 'folders', record=record).samples}
    for path in list(root.rglob('*.png')):
        Image.open(path).save(path.with_suffix('.jpg'))
        path.unlink()
    assert {s.image.stem: s.split for s in read(root, 'folders', record=record).samples} == before


def test_a_date_is_no_class_number(tmp_path):
    with pytest.raises(InputError, match='class 20240131'):
        read(yolo(tmp_path, '20240131 .5 .5 .5 .2'))


folders = st.lists(st.sampled_from(['cam1', 'cam2', 'day 1', 'é']), max_size=2).map('/'.join)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(folders, st.sampled_from('abc')), min_size=2, max_size=8, unique=True),
    st.sampled_from(['', 'train/', 'val/']),
    st.sampled_from(['images/{}|labels/{}', '{}|{}', '{}/images|{}/labels', 'coco']),
)
def test_in_any_accepted_layout_each_image_gets_its_own_labels(
    tmp_path_factory, places, split, layout
):
    root, boxes = tmp_path_factory.mktemp('set'), {}
    for number, (folder, stem) in enumerate(places):
        folder = split * (number % 2) + folder
        images, labels = layout.replace('coco', '{0}|{0}').format(folder, folder).split('|')
        picture(image := root / f'./{images}/{stem}.jpg')
        boxes[image.relative_to(root).as_posix()] = [2 * number, 12, 4, 6]
        if layout != 'coco':
            write(root / f'./{labels}/{stem}.txt', f'0 {(number + 1) / 20} .5 .1 .2')
    if layout == 'coco':
        coco(root / 'all.json', boxes)
    try:
        manifest = read(root)
    except InputError as error:
        assert '--' in str(error)
        return
    assert len(manifest.samples) == len(boxes)
    for sample in manifest.samples:
        (found,) = sample.instances
        assert found.box[0] == pytest.approx(boxes[sample.image.relative_to(root).as_posix()][0])
