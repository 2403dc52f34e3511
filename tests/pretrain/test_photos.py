import numpy as np
import pytest
import torch
from PIL import Image

from lct_mm import InputError
from lct_mm.pretrain.photos import PhotoCrops, find_photos


def write(folder, count, colour=None):
    folder.mkdir()
    for i in range(count):
        noise = np.random.default_rng(i).integers(0, 255, (12, 20, 3), np.uint8)
        photo = Image.new('L', (20, 12), colour) if colour else Image.fromarray(noise)
        photo.save(folder / f'{i}.png')
    return folder


def test_folders_take_turns_and_held_out_photos_stay_out(tmp_path):
    training, held_out = find_photos(
        [write(tmp_path / 'a', 200, 10), write(tmp_path / 'b', 20, 90)]
    )
    assert [len(each) for each in (*training, *held_out)] == [180, 18, 20, 2]
    assert not {*training[0], *training[1]} & {*held_out[0], *held_out[1]}
    crops = PhotoCrops(training, 16, seed=0)
    assert [crops[i].unique().item() for i in range(4)] == [10, 90, 10, 90]
    assert crops[0].shape == (3, 16, 16)


def test_a_crop_depends_on_its_index_and_seed_alone(tmp_path):
    pool = [sorted(write(tmp_path / 'a', 3).iterdir())]
    first, again, other = (PhotoCrops(pool, 16, seed) for seed in (0, 0, 1))
    assert torch.equal(first[5], again[5])
    assert not torch.equal(first[5], first[8])  # of the same photo
    assert not torch.equal(first[5], other[5])
    assert first.fingerprint() == again.fingerprint() != other.fingerprint()


def test_a_broken_photo_is_skipped_but_not_a_folder_of_them(tmp_path):
    photos = sorted(write(tmp_path / 'a', 2, 50).iterdir())
    photos[0].write_bytes(b'not a picture')
    crops = PhotoCrops([photos], 16, seed=0)
    assert [crops[i].unique().item() for i in range(2)] == [50, 50]
    with pytest.raises(InputError, match=r'cannot be read, such as .*0\.png'):
        PhotoCrops([photos[:1]], 16, seed=0)[0]


def test_a_16_bit_photo_is_not_white(tmp_path):
    Image.fromarray(np.full((12, 20), 30_000, np.uint16)).save(path := tmp_path / 'a.png')
    assert PhotoCrops([[path]], 16, seed=0)[0].unique().item() == 117
