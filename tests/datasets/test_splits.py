"""No validation or test image is ever trained on."""

import hashlib
import json
import shutil

import cv2
import numpy as np
import pytest
from data_helpers import names, opened, picture, read, reported, write
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

from lct_mm import InputError
from lct_mm.datasets import LcTDataset
from lct_mm.datasets.custom import fingerprints
from lct_mm.datasets.formats.findings import FindingKind
from lct_mm.tasks import CLASSIFICATION

SIZES = dict(train=5, val=2, test=2)
spellings = st.fixed_dictionaries(
    dict(
        train=st.sampled_from(['train', 'Training', 'train2017', 'TrainData', 'train_set']),
        val=st.sampled_from(['val', 'valid', 'eval', 'dev', 'holdout', 'ValData', 'later']),
        test=st.sampled_from(['test', 'testdata', 'tests', 'Testing', 'test-dev', 'secret']),
    )
)
#: An image's path, the label file that has it, and the list that names it.
LAYOUTS = {
    'folders': ('{split}/{n}.jpg', 'all.json', None),
    'nested': ('data/images/{split}/day{n}/{n}.jpg', 'data/all.json', None),
    'label files': ('images/{n}.jpg', 'instances_{split}.json', None),
    'label files over val2017': ('val2017/{n}.jpg', '{split}.json', None),
    'lists': ('images/{n}.jpg', 'all.json', '{split}.txt'),
    'lists over train_images': ('train_images/{n}.jpg', 'all.json', 'lists/{split}.txt'),
    'image names': ('images/{split}_{n}.jpg', 'all.json', None),
}


def write_coco(root, files):
    for name, images in files.items():
        entries = [dict(id=at, file_name=each) for at, each in enumerate(images)]
        boxes = [dict(image_id=each['id'], category_id=1, bbox=[1, 1, 9, 9]) for each in entries]
        content = dict(images=entries, annotations=boxes, categories=[dict(id=1, name='dog')])
        write(root / name, json.dumps(content))


@settings(max_examples=80)
@given(st.sampled_from([*LAYOUTS, 'classes', 'splits in classes']), spellings)
def test_a_users_split_is_kept_wherever_it_is_stated(tmp_path_factory, layout, words):
    root, truth, files, lists = tmp_path_factory.mktemp('set'), {}, {}, {}
    by_class = {'classes': '{split}/{c}/{n}.jpg', 'splits in classes': '{c}/{split}/{n}.jpg'}
    image, label, listing = LAYOUTS.get(layout) or (by_class[layout], None, None)
    for n, split in enumerate(name for name, count in SIZES.items() for _ in range(count)):
        path = image.format(split=words[split], n=n, c='ab'[n % 2])
        picture(root / path)
        truth[root / path] = split
        if label:
            files.setdefault(label.format(split=words[split]), []).append(path)
        if listing:
            lists.setdefault(listing.format(split=words[split]), []).append(path)
    write_coco(root, files)
    for name, lines in lists.items():
        write(root / name, '\n'.join(lines))
    understood = {'later', 'secret'}.isdisjoint(words.values())
    try:
        manifest = read(root, 'coco' if label else CLASSIFICATION)
    except InputError as error:
        assert not understood
        assert '--skip' in str(error)
        return
    assert {truth[item.image] for item in manifest.of('train')} == {'train'}
    if understood:
        assert {item.image: item.split for item in manifest.samples} == truth


def sides(manifest):
    return {item.image.read_bytes(): item.split for item in manifest.samples}


@settings(max_examples=12)
@given(st.lists(st.sampled_from(['rename', 'relabel', 'add', 'remove']), max_size=6), st.randoms())
def test_an_image_never_changes_sides_of_our_split(tmp_path_factory, steps, random):
    root = tmp_path_factory.mktemp('set')
    options = dict(record=tmp_path_factory.mktemp('config') / 'splits.json')
    for index in range(20):
        picture(root / 'ab'[index % 2] / f'{index}.jpg')
    first = read(root, CLASSIFICATION, **options)
    assert sorted(item.instances[0].name for item in first.of('val')) == ['a', 'a', 'b', 'b']
    known = sides(first)
    for number, step in enumerate(steps):
        for at, path in enumerate(random.sample(sorted(root.glob('*/*')), 3)):
            folder = root / 'ab'[at % 2] if step == 'relabel' else path.parent
            target = folder / f'{random.random()}-{number}-{at}.jpg'
            if step == 'add':
                picture(target)
            elif step != 'remove':
                path.rename(target)
            elif at == 0:
                path.unlink()
        manifest = read(root, CLASSIFICATION, **options)
        assert all(item.instances[0].name == item.image.parent.name for item in manifest.samples)
        assert len(manifest.samples) == len(list(root.glob('*/*')))
        assert all(known.setdefault(key, side) == side for key, side in sides(manifest).items())


def photo(seed):
    patches = np.random.default_rng(seed).integers(256, size=(9, 12, 3), dtype=np.uint8)
    return Image.fromarray(patches).resize((160, 120), Image.Resampling.BICUBIC)


def slide(number):
    image = Image.new('RGB', (640, 480), 'white')
    (draw := ImageDraw.Draw(image)).rectangle((0, 0, 640, 80), 'navy')
    draw.text((40, 200), f'Results\nPage {number}', 'black', ImageFont.load_default(20))
    return image


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def test_copies_leave_training_and_similar_slides_do_not(tmp_path):
    for index in range(6):
        save(photo(index), tmp_path / f'train/a/{index}.png')
        save(slide(index), tmp_path / f'{"train" if index else "val"}/b/slide{index}.png')
    save(photo(0), tmp_path / 'val/a/x.jpg', quality=50)
    save(photo(1).resize((80, 60)), tmp_path / 'test/a/y.webp')
    save(photo(2).resize((300, 300)), tmp_path / 'val/b/z.jpg')
    assert sorted(reported(read(tmp_path, CLASSIFICATION), FindingKind.LEAKED)) == [
        f'train/a/{n}.png' for n in range(3)
    ]


@pytest.mark.parametrize('method', [cv2.INTER_NEAREST, cv2.INTER_LINEAR, None])
def test_a_resize_that_skips_pixels_is_a_copy(method, tmp_path):
    grain = np.random.default_rng(0).integers(128, size=(300, 400, 1), dtype=np.uint8)
    for index in range(2):
        pixels = np.asarray(photo(index).resize((400, 300))) // 2 + grain
        save(Image.fromarray(pixels), tmp_path / f'train/{index}/{index}.png')
    small = Image.fromarray(pixels).resize((130, 97), Image.Resampling.NEAREST)
    if method is not None:
        small = Image.fromarray(cv2.resize(pixels, small.size, interpolation=method))
    save(small, tmp_path / 'val/0/small.jpg', quality=85)
    assert reported(read(tmp_path, CLASSIFICATION), FindingKind.LEAKED) == ['train/1/1.png']


@pytest.mark.parametrize('suffix', ['png', 'jpg'])
def test_small_slides_that_differ_in_one_digit_are_no_copies(suffix, tmp_path):
    for index in range(10):
        image = slide(index).resize((320, 240))
        save(image, tmp_path / ('val' if index % 2 else 'train') / f'{index // 5}/{index}.{suffix}')
    assert not reported(read(tmp_path, CLASSIFICATION), FindingKind.LEAKED)


def test_copies_share_a_side_of_our_split_and_keep_it_when_they_replace_the_original(tmp_path):
    root, record = tmp_path / 'data', tmp_path / 'splits.json'
    for index in range(20):
        save(photo(index), root / 'ab'[index % 2] / f'{index}.png')
        save(photo(index).resize((120, 90)), root / 'ab'[index % 2] / f'{index}.jpg')
    first = read(root, 'folders', record=record)
    held_out = {item.image.stem for item in first.of('val')}
    assert (len(held_out), len(first.of('val')), len(first.of('train'))) == (4, 8, 32)
    shutil.rmtree(root)
    for index in range(20):
        save(photo(index), root / 'ab'[index % 2] / f'{index}.webp')
    assert {
        item.image.stem for item in read(root, CLASSIFICATION, record=record).of('val')
    } == held_out


def test_statements_that_disagree_are_settled_by_flags(tmp_path):
    images = ['train/a.jpg', 'train/b.jpg', 'val/c.jpg', 'val/d.jpg']
    for name in images:
        picture(tmp_path / name)
    write_coco(tmp_path, {'all.json': images})
    write(tmp_path / 'train.txt', 'a\nc')
    write(tmp_path / 'val.txt', 'b\nd')
    with pytest.raises(InputError, match=r'b.jpg is for training by train.* by val.txt.*--train'):
        read(tmp_path)
    for flags, expected in (('{}', 'ab'), ('{}.txt', 'ac')):
        splits = {split: [flags.format(split)] for split in ('train', 'val')}
        assert names(read(tmp_path, splits=splits), 'train') == [f'{n}.jpg' for n in expected]


def test_a_validation_set_that_is_the_training_set_is_none(tmp_path):
    for index in range(5):
        picture(tmp_path / f'images/{index}.jpg')
        write(tmp_path / f'labels/{index}.txt', '0 .5 .5 .5 .5')
    write(tmp_path / 'data.yaml', 'train: images\nval: images\nnames: [dog]')
    assert sorted(item.split for item in read(tmp_path, 'yolo').samples) == ['train'] * 4 + ['val']


@pytest.mark.parametrize(
    ('classes', 'is_asked'),
    [
        (['blood_test', 'urine_test'], False),
        (['blood_test', 'scan'], False),
        (['Val_Thorens', 'blood_test', 'train_station'], False),
        (['car', 'train'], True),
        (['control', 'test'], True),
    ],
)
def test_classes_with_split_words_and_subfolders_are_classes_or_a_question(
    classes, is_asked, tmp_path
):
    for name in classes:
        for day in ('monday', 'tuesday'):
            picture(tmp_path / name / day / 'a.jpg')
    with pytest.raises(InputError, match='--train' if is_asked else '--format folders'):
        read(tmp_path, CLASSIFICATION)
    splits = dict(train=['.']) if is_asked else None
    assert read(tmp_path, 'folders', splits=splits).classes == classes


def test_a_test_folder_among_the_classes_that_repeats_them_is_a_split(tmp_path):
    for name in ('a/0', 'a/1', 'b/0', 'b/1', 'test/a/2'):
        picture(tmp_path / f'{name}.jpg')
    manifest = read(tmp_path, CLASSIFICATION)
    assert (manifest.classes, names(manifest, 'test')) == (['a', 'b'], ['2.jpg'])


def test_a_format_1_config_keeps_its_fifth_and_stops_training_on_the_users_splits(tmp_path):
    images = [
        f'{split}/{split[:2]}{n}.jpg' for split in ('train', 'val', 'test') for n in range(10)
    ]
    for name in images:
        picture(tmp_path / name)
    write_coco(tmp_path, {'all.json': images})
    fifth = set(sorted(images, key=lambda name: hashlib.sha256(name.encode()).digest())[:6])

    def used(split):
        dataset = LcTDataset(str(tmp_path), 'coco', split, dict(classes=['dog']))
        paths = (dataset.get_data_info(index)['img_path'] for index in range(len(dataset)))
        return {path.removeprefix(f'{tmp_path}/').replace('new_', '') for path in paths}

    for _ in range(2):
        assert used('val') == fifth
        assert used('train') == set(images[:10]) - fifth
        assert used('test') == set(images[20:])
        renamed = [name.replace('/', '/new_') for name in images]
        for old, new in zip(images, renamed, strict=True):
            if (tmp_path / old).exists():
                (tmp_path / old).rename(tmp_path / new)
        write_coco(tmp_path, {'all.json': renamed})


def test_only_a_changed_file_is_read_again(tmp_path, monkeypatch):
    for index in range(4):
        picture(tmp_path / 'ab'[index % 2] / f'{index}.jpg')
    opened(tmp_path, CLASSIFICATION)
    seen, compute = [], fingerprints._fingerprint
    monkeypatch.setattr(fingerprints, '_fingerprint', lambda p: seen.append(p) or compute(p))
    picture(changed := tmp_path / 'a/0.jpg', (50, 20))
    assert opened(tmp_path, CLASSIFICATION).samples[0].size == (20, 50)
    assert seen == [changed]
