"""Builds VOC-AUG from VOC 2012 and SBD in a new folder, without changing either of them."""

import os
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from ..common.errors import MALFORMED_CONTENT_ERRORS, InputError, abbreviate, as_input_error
from ..common.files import atomic_write
from ..common.process import usable_cores
from .voc import palette
from .voc_aug import AUG_MASKS, IMAGES, LISTS, MASKS, read_ids, training_ids

PALETTE = bytes(value for colour in palette(256) for value in colour)


class VOCAugPreparation:
    """The job of building VOC-AUG. Construction checks the sources, and :meth:`run` writes.

    Args:
        voc: The folder of VOC 2012, or a folder that its archive was unpacked to.
        sbd: The folder of SBD, or a folder that its archive was unpacked to.
        out_dir: The folder to build the dataset in.

    Attributes:
        lists: The image ids of each split list that will be written.
        pending: The image ids whose masks still have to be converted.
    """

    def __init__(self, voc: Path, sbd: Path, out_dir: Path) -> None:
        self.voc = _find_dataset('VOC 2012', voc, ('VOCdevkit', 'VOC2012'), f'{LISTS}/val.txt')
        self.sbd = _find_dataset('SBD', sbd, ('benchmark_RELEASE', 'dataset'), 'cls')
        self.out_dir = out_dir.resolve()
        links = [self.out_dir / name for name in (IMAGES, MASKS)]
        if any(map(self.out_dir.is_relative_to, (self.voc, self.sbd))) or any(
            link.exists() and not link.is_symlink() for link in links
        ):
            raise InputError(f'{out_dir} is part of a dataset. Give a new folder as --out-dir.')

        train, val = (read_ids(self.voc / LISTS / f'{split}.txt') for split in ('train', 'val'))
        sbd_lists = (read_ids(self.sbd / f'{split}.txt') for split in ('train', 'val'))
        trainaug = training_ids(train, *sbd_lists, val=val)
        aug = sorted(set(trainaug) - set(train))
        # trainaug is written last, so that a dataset that has this list is complete.
        self.lists = dict(train=train, val=val, aug=aug, trainaug=trainaug)
        self.pending = [image_id for image_id in aug if not self._converted_mask(image_id).exists()]

        needed = [self.voc / IMAGES / f'{image_id}.jpg' for image_id in trainaug + val]
        needed += [self.voc / MASKS / f'{image_id}.png' for image_id in train + val]
        needed += map(self._sbd_mask, self.pending)
        if missing := [path for path in needed if not path.is_file()]:
            raise InputError(
                f'{len(missing)} files are missing: {abbreviate(missing)}. '
                'Unpack the archives again.'
            )

    def run(self, workers: int | None = None) -> Iterator[str]:
        """Convert the masks, yielding each image id, and then write the split lists.

        An interrupted run continues with the masks that are still missing.
        """
        for folder in (AUG_MASKS, LISTS):
            (self.out_dir / folder).mkdir(parents=True, exist_ok=True)
        for name in (IMAGES, MASKS):
            link = self.out_dir / name
            link.unlink(missing_ok=True)
            link.symlink_to(
                os.path.relpath(self.voc / name, self.out_dir), target_is_directory=True
            )
        with ProcessPoolExecutor(workers or usable_cores()) as pool:
            sources = map(self._sbd_mask, self.pending)
            targets = map(self._converted_mask, self.pending)
            yield from pool.map(_convert_mask, sources, targets, chunksize=8)
        for name, ids in self.lists.items():
            with atomic_write(self.out_dir / LISTS / f'{name}.txt') as partial:
                partial.write_text(''.join(f'{image_id}\n' for image_id in ids), 'utf-8')

    def _sbd_mask(self, image_id: str) -> Path:
        return self.sbd / 'cls' / f'{image_id}.mat'

    def _converted_mask(self, image_id: str) -> Path:
        return self.out_dir / AUG_MASKS / f'{image_id}.png'


def _find_dataset(name: str, given: Path, nesting: tuple[str, str], landmark: str) -> Path:
    """Return the folder that contains ``landmark``, at or below the folder that was ``given``.

    ``nesting`` names the two folders that the archive wraps the dataset in. ``name`` is for the
    error message.
    """
    for folder in (given, given / nesting[1], given.joinpath(*nesting)):
        if (folder / landmark).exists():
            return folder.resolve()
    raise InputError(
        f'{given} is not {name}: it has no {nesting[1]}/{landmark}. '
        f'Give the unpacked {nesting[0]} folder.'
    )


def _convert_mask(source: Path, target: Path) -> str:
    """Convert one SBD ``.mat`` mask to a palette PNG, and return its image id."""
    damaged = (*MALFORMED_CONTENT_ERRORS, OSError, MatReadError, zlib.error)
    with as_input_error(
        damaged, f'{source} cannot be read', 'Unpack SBD again, then rerun to go on from here.'
    ):
        mask = Image.fromarray(loadmat(source)['GTcls']['Segmentation'][0, 0].astype('uint8'))
    mask.putpalette(PALETTE)
    with atomic_write(target) as partial:
        mask.save(partial, 'PNG')
    return source.stem
