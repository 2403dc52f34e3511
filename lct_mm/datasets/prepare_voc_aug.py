"""Builds VOC-AUG from VOC 2012 and SBD in a folder of its own, leaving both as they are."""

import os
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from ..common.errors import MALFORMED, InputError, abbreviate, as_input_error
from ..common.files import atomic_write
from ..common.process import usable_cores
from .voc import palette
from .voc_aug import AUG_MASKS, IMAGES, LISTS, MASKS, read_ids, training_ids

PALETTE = bytes(value for colour in palette(256) for value in colour)


class Preparation:
    """Checks the sources on construction. Nothing is written before :meth:`run`.

    Attributes:
        lists: The ids of each list to be written.
        pending: The ids whose masks are still to be converted.
    """

    def __init__(self, voc: Path, sbd: Path, out_dir: Path) -> None:
        self.voc = _find('VOC 2012', voc, ('VOCdevkit', 'VOC2012'), f'{LISTS}/val.txt')
        self.sbd = _find('SBD', sbd, ('benchmark_RELEASE', 'dataset'), 'cls')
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
        # trainaug goes last, so that a set which has it is complete.
        self.lists = dict(train=train, val=val, aug=aug, trainaug=trainaug)
        self.pending = [id_ for id_ in aug if not self._target(id_).exists()]

        needed = [self.voc / IMAGES / f'{id_}.jpg' for id_ in trainaug + val]
        needed += [self.voc / MASKS / f'{id_}.png' for id_ in train + val]
        needed += map(self._source, self.pending)
        if missing := [path for path in needed if not path.is_file()]:
            raise InputError(
                f'{len(missing)} files are missing: {abbreviate(missing)}. '
                'Unpack the archives again.'
            )

    def run(self, workers: int | None = None) -> Iterator[str]:
        """Yield each id as its mask is written. A run that was stopped goes on where it was."""
        for folder in (AUG_MASKS, LISTS):
            (self.out_dir / folder).mkdir(parents=True, exist_ok=True)
        for name in (IMAGES, MASKS):
            (link := self.out_dir / name).unlink(missing_ok=True)
            link.symlink_to(
                os.path.relpath(self.voc / name, self.out_dir), target_is_directory=True
            )
        with ProcessPoolExecutor(workers or usable_cores()) as pool:
            jobs = map(self._source, self.pending), map(self._target, self.pending)
            yield from pool.map(_convert, *jobs, chunksize=8)
        for name, ids in self.lists.items():
            with atomic_write(self.out_dir / LISTS / f'{name}.txt') as partial:
                partial.write_text(''.join(f'{id_}\n' for id_ in ids), 'utf-8')

    def _source(self, id_: str) -> Path:
        return self.sbd / 'cls' / f'{id_}.mat'

    def _target(self, id_: str) -> Path:
        return self.out_dir / AUG_MASKS / f'{id_}.png'


def _find(name: str, given: Path, nesting: tuple[str, str], landmark: str) -> Path:
    """The dataset's own folder, from that or one of the two that its archive wraps it in."""
    for folder in (given, given / nesting[1], given.joinpath(*nesting)):
        if (folder / landmark).exists():
            return folder.resolve()
    raise InputError(
        f'{given} is not {name}: it has no {nesting[1]}/{landmark}. '
        f'Give the unpacked {nesting[0]} folder.'
    )


def _convert(source: Path, target: Path) -> str:
    damaged = *MALFORMED, OSError, MatReadError, zlib.error
    with as_input_error(
        damaged, f'{source} cannot be read', 'Unpack SBD again, then rerun to go on from here.'
    ):
        mask = Image.fromarray(loadmat(source)['GTcls']['Segmentation'][0, 0].astype('uint8'))
    mask.putpalette(PALETTE)
    with atomic_write(target) as partial:
        mask.save(partial, 'PNG')
    return source.stem
