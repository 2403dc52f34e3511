import numpy as np
import pytest
from mmcv.transforms import LoadImageFromFile
from PIL import Image

from lct_mm import InputError
from lct_mm.datasets.images import CheckedLoader


def photo(path, orientation):
    """40 high and 60 wide as stored, with a white top left corner."""
    pixels = np.zeros((40, 60, 3), np.uint8)
    pixels[:16, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(path / 'photo.jpg', exif=exif)
    return str(path / 'photo.jpg')


def load(sample, **options):
    return CheckedLoader(LoadImageFromFile(**options), 1, training=False)(sample)


def white_corner(sample):
    corners = {'top left': (0, 0), 'top right': (0, -1), 'bottom right': (-1, -1)}
    (name,) = [name for name, at in corners.items() if sample['img'][at].min() > 200]
    assert sample['ori_shape'] == sample['img_shape'] == sample['img'].shape[:2]
    return name


@pytest.mark.parametrize('color_type', ['color', 'color_ignore_orientation'])
@pytest.mark.parametrize(
    ('height', 'width', 'corner'), [(40, 60, 'top left'), (60, 40, 'top right')]
)
def test_the_frame_whose_size_matches_the_labels(tmp_path, color_type, height, width, corner):
    sample = dict(img_path=photo(tmp_path, 6), height=height, width=width)
    assert white_corner(load(sample, color_type=color_type)) == corner


def test_a_masks_size_picks_the_frame_too(tmp_path):
    Image.new('P', (60, 40)).save(mask := tmp_path / 'mask.png')
    assert (
        white_corner(load(dict(img_path=photo(tmp_path, 6), seg_map_path=str(mask)))) == 'top left'
    )


@pytest.mark.parametrize(
    ('options', 'corner'),
    [({}, 'bottom right'), (dict(color_type='color_ignore_orientation'), 'top left')],
)
def test_where_both_frames_match_the_config_decides(tmp_path, options, corner):
    sample = dict(img_path=photo(tmp_path, 3), height=40, width=60)
    assert white_corner(load(sample, **options)) == corner


@pytest.mark.parametrize(('height', 'width'), [(80, 120), (60, 40)])
def test_where_neither_matches_it_is_an_error(tmp_path, height, width):
    with pytest.raises(InputError, match=f'photo.jpg is 60×40.*for {width}×{height}'):
        load(dict(img_path=photo(tmp_path, 1), height=height, width=width))
