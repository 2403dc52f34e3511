import cv2
import numpy as np
import pytest
from mmcv.transforms import LoadImageFromFile
from PIL import Image, ImageOps

from lct_mm import InputError
from lct_mm.datasets.image_reader import ImageReader
from lct_mm.datasets.images import images_under

read_image = ImageReader().read


def photo(path, orientation):
    """40 high and 60 wide as stored, with a white top left corner."""
    pixels = np.zeros((40, 60, 3), np.uint8)
    pixels[:16, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(path / 'photo.jpg', exif=exif)
    return str(path / 'photo.jpg')


def load(sample, **options):
    return LoadImageFromFile(imdecode_backend='lct_mm', **options)(sample)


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


RAMP = np.tile(np.arange(0, 256, 5, dtype=np.uint8), (8, 1))


@pytest.mark.parametrize('suffix', ['.png', '.tif'])
@pytest.mark.parametrize('bands', [1, 3])
@pytest.mark.parametrize('bits', [8, 12, 16])
def test_a_16_bit_file_is_scaled_by_the_depth_that_it_uses(tmp_path, suffix, bands, bits):
    shown = np.dstack([RAMP, RAMP // 2, RAMP // 3] if bands == 3 else [RAMP])
    cv2.imwrite(str(path := tmp_path / f'a{suffix}'), shown.astype(np.uint16) << (bits - 8))
    assert np.abs(read_image(path).astype(int) - shown).max() <= 1


@pytest.mark.parametrize(('ink', 'ground'), [(0, 255), (255, 0)])
@pytest.mark.parametrize('mode', ['RGBA', 'LA'])
def test_a_drawing_on_a_transparent_ground_shows(tmp_path, ink, ground, mode):
    pixels = np.full((4, 4, 4), ink, np.uint8)
    pixels[..., 3] = 255 * np.eye(4)
    Image.fromarray(pixels).convert(mode).save(tmp_path / 'a.png')
    assert read_image(tmp_path / 'a.png')[0, :2].tolist() == [[ink] * 3, [ground] * 3]


def test_a_fourth_band_is_named_or_loaded(tmp_path):
    Image.new('RGBX', (4, 4), (1, 2, 3, 4)).save(path := tmp_path / 'a.tif')
    with pytest.raises(InputError, match='band'):
        read_image(path)
    assert ImageReader('unchanged').read(path)[0, 0].tolist() == [3, 2, 1, 4]


@pytest.mark.parametrize('suffix', ['.jpg', '.png', '.tif', '.webp'])
@pytest.mark.parametrize('orientation', range(1, 9))
def test_every_orientation_is_upright_whole_and_shrunk(tmp_path, suffix, orientation):
    pixels = np.zeros((64, 96), np.uint8)
    pixels[:32, :32] = 255
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(pixels).save(tmp_path / 'viewed.png', exif=exif)
    Image.fromarray(pixels).save(path := tmp_path / f'a{suffix}', exif=exif)
    with Image.open(tmp_path / 'viewed.png') as image:
        viewed = np.asarray(ImageOps.exif_transpose(image)) > 127
    assert ((read_image(path)[..., 0] > 127) == viewed).all()
    assert ((ImageReader().view(path, max_side=12)[..., 0] > 127) == viewed[4::8, 4::8]).all()


def test_other_formats_and_linked_folders_are_found_and_the_rest_is_named(tmp_path):
    for folder in ('store', 'data'):
        (tmp_path / folder).mkdir()
    (tmp_path / 'data/link').symlink_to(tmp_path / 'store')
    for suffix in ('.gif', '.jfif', '.ppm', '.TGA'):
        Image.new('RGB', (8, 8), 'red').save(tmp_path / f'store/a{suffix}')
    (tmp_path / 'store/a.cr3').touch()
    found = images_under(tmp_path / 'data', passed_over=(others := []))
    assert [read_image(each)[0, 0, 2] > 250 for each in found] == [True] * 4
    assert [each.name for each in others] == ['a.cr3']


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    (path := tmp_path / 'a.pgm').write_bytes(b'P5 9000 9000 255\n')
    with pytest.raises(InputError, match='80 megapixels'):
        read_image(path)


def test_an_orientation_in_xmp_alone_is_ignored_as_opencv_ignores_it(tmp_path):
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    Image.new('RGB', (60, 40)).save(path := tmp_path / 'a.jpg', xmp=xmp)
    assert read_image(path).shape == cv2.imread(str(path)).shape == (40, 60, 3)


def test_opencvs_rgba_tiff_has_transparency_and_no_extra_band(tmp_path):
    cv2.imwrite(str(path := tmp_path / 'a.tif'), np.full((4, 4, 4), (1, 2, 3, 255), np.uint8))
    assert read_image(path)[0, 0].tolist() == [1, 2, 3]


def test_a_16_bit_tiff_whose_zero_is_white(tmp_path):
    Image.fromarray(np.uint16([[0, 65535]])).save(path := tmp_path / 'a.tif', tiffinfo={262: 0})
    assert read_image(path)[0, :, 0].tolist() == [255, 0]
