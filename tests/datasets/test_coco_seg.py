import json
from array import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO

from lct_mm import InputError
from lct_mm.datasets import LcTCocoSegDataset, LcTLoadCocoMask

#: COCO's ids of VOC's labels 1 to 20.
COCO_IDS = [5, 2, 16, 9, 44, 6, 3, 17, 62, 21, 67, 18, 19, 4, 1, 64, 20, 63, 7, 72]

pytestmark = pytest.mark.filterwarnings('ignore:__array__ implementation')


def rectangle(x, y, width, height):
    return [x, y, x + width, y, x + width, y + height, x, y + height]


def dataset(path, **options):
    return LcTCocoSegDataset(
        ann_file=str(path), data_prefix=dict(img_path=''), pipeline=[LcTLoadCocoMask()], **options
    )


def write(path, annotations, names=((5, 'airplane'), (90, 'toothbrush'), (1, 'person'))):
    content = dict(
        images=[dict(id=i, file_name=f'{i}.jpg', height=10.0, width=20.0) for i in (0, 1)],
        categories=[dict(id=id_, name=name) for id_, name in names],
        annotations=[
            dict(image_id=image, category_id=category, area=area, segmentation=segmentation)
            for image, category, area, segmentation in annotations
        ],
    )
    path.write_text(json.dumps(content))
    return path


def test_shuffled_categories_a_crowd_and_a_stray_line(tmp_path):
    crowd = dict(size=[10, 20], counts=[150, 50])  # the last five columns
    annotations = [
        (0, 1, 50, crowd),
        (0, 5, 16, [[0, 9, 19, 9], rectangle(0, 0, 4, 4)]),
        (0, 90, 200, [rectangle(0, 0, 20, 10)]),
    ]
    expected = np.zeros((10, 20))
    expected[:4, :4], expected[:, 15:] = 1, 15
    assert (dataset(write(tmp_path / 'a.json', annotations))[0]['gt_seg_map'] == expected).all()


def test_training_keeps_more_than_1000_pixels_of_kept_classes(tmp_path):
    box = [rectangle(0, 0, 4, 4)]
    path = write(
        tmp_path / 'a.json',
        [(0, 1, 1000, box), (0, 90, 999, box), (1, 1, 500, box), (1, 5, 501, box)],
    )
    assert len(dataset(path)) == 2
    kept = dataset(path, filter_cfg=dict(min_area=1000))
    assert (len(kept), kept[0]['img_path']) == (1, '1.jpg')


sides = st.integers(1, 8)


@given(st.lists(st.tuples(st.integers(1, 3), sides, sides, sides, sides), max_size=6))
def test_a_pixel_has_its_one_instances_label_or_is_ignored(instances):
    regions = [(label, [array('d', rectangle(*box))]) for label, *box in instances]
    sample = LcTLoadCocoMask()(
        dict(height=16, width=17, regions=regions, seg_fields=[], img_path='')
    )
    for (row, column), value in np.ndenumerate(sample['gt_seg_map']):
        labels = [k for k, x, y, w, h in instances if x <= column < x + w and y <= row < y + h]
        assert value == (255 if len(labels) > 1 else sum(labels))


@pytest.mark.parametrize('split', ['train', 'val'])
def test_real_masks_equal_pycocotools_own(sample_data, split):
    path = sample_data / f'coco/annotations/instances_{split}2017.json'
    ours, coco, seen = dataset(path), COCO(path), set()
    for index, image in enumerate(coco.dataset['images']):
        labels, count = np.zeros((2, image['height'], image['width']), int)
        for each in coco.imgToAnns[image['id']]:
            if each['category_id'] in COCO_IDS:
                inside = coco.annToMask(each)
                labels += inside * (COCO_IDS.index(each['category_id']) + 1)
                count += inside
        mask = ours[index]['gt_seg_map']
        assert (mask == np.where(count > 1, 255, labels)).all()
        seen.update(np.unique(mask).tolist())
    assert seen == {*range(21), 255}


def test_files_without_vocs_classes_or_without_masks(tmp_path):
    with pytest.raises(InputError, match=r'no category aeroplane.*It has helmet'):
        dataset(write(tmp_path / 'a.json', [], names=[(1, 'helmet')]))
    with pytest.raises(InputError, match='no masks'):
        dataset(write(tmp_path / 'a.json', [(0, 1, 9, [])]))


def test_a_class_that_the_user_misspells_is_not_taken_for_background(tmp_path):
    path = write(tmp_path / 'a.json', [(0, 1, 9, [rectangle(0, 0, 3, 3)])])
    assert dataset(path, metainfo=dict(classes=('_', 'Person')))[0]['gt_seg_map'].sum() == 9
    with pytest.raises(InputError, match=r'no category persons.*person'):
        dataset(path, metainfo=dict(classes=('_', 'airplane', 'persons')))
