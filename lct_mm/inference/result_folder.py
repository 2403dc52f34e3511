"""Keeps ``predict`` from replacing any file that an earlier ``predict`` did not write."""

import json
from collections.abc import Sequence
from pathlib import Path

from ..common.errors import MALFORMED_CONTENT_ERRORS, InputError, abbreviate, as_input_error
from ..datasets.images import IMAGE_SUFFIXES, images_under
from .labels import DATASET_FOLDER
from .sources import find_files
from .video import VIDEO_SUFFIXES
from .writers import MASKS_FOLDER, PICTURES_FOLDER, RESULTS_FILE


class ResultFolder:
    """The ``--out-dir`` of ``predict``, whose ``predictions.json`` lists the files written there.

    Raises:
        InputError: If the folder has a ``predictions.json`` that ``predict`` did not write, or
            has earlier results while ``overwrite`` is False.
    """

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path = path
        #: The pictures and masks of the earlier run, as resolved paths.
        self.earlier: set[Path] = set()
        results = path / RESULTS_FILE
        self.has_results = results.exists()
        if not self.has_results:
            return
        with as_input_error(
            MALFORMED_CONTENT_ERRORS,
            f'{results} exists, and `predict` did not write it',
            'Choose another --out-dir.',
        ):
            content = json.loads(results.read_bytes())
            if not content.keys() >= {'format_version', 'classes', 'images'}:
                raise ValueError('it has other keys')
            for record in content['images']:
                names = (record[key] for key in ('picture', 'mask') if key in record)
                self.earlier.update((path / name).resolve() for name in names)
        if not overwrite:
            raise InputError(f'{results} exists. Choose another --out-dir, or pass --overwrite.')

    def find_inputs(self, inputs: Sequence[Path]) -> list[Path]:
        """Return the images and videos to predict, given files and folders.

        If an input folder contains this output folder, the earlier results in it are skipped.
        """
        dataset = (self.path / DATASET_FOLDER).resolve()
        files = []
        for path in inputs:
            found = find_files([path])
            if self.has_results and self.path.resolve().is_relative_to(path.resolve()):
                found = [file for file in found if not file.is_relative_to(dataset)]
                found = [file for file in found if file not in self.earlier]
            files += found
        if not files:
            raise InputError(
                f'Found no image ({", ".join(IMAGE_SUFFIXES)}) or video '
                f'({", ".join(VIDEO_SUFFIXES)}) but earlier results, if any. Check the paths and '
                '--out-dir.'
            )
        return list(dict.fromkeys(files))

    def clear(self, inputs: Sequence[Path], pictures: bool, masks: bool) -> None:
        """Delete the pictures and masks of the earlier run.

        Args:
            inputs: The files that this run predicts.
            pictures: Whether this run writes pictures.
            masks: Whether this run writes masks.

        Raises:
            InputError: Before deleting anything, if the run could delete or replace an input, or
                an image or video that the earlier run did not write.
        """
        input_files = [file.resolve() for file in inputs]
        to_delete = []
        for name, is_written in ((PICTURES_FOLDER, pictures), (MASKS_FOLDER, masks)):
            folder = (self.path / name).resolve()
            existing = []
            if folder.is_dir():
                existing = images_under(folder, VIDEO_SUFFIXES, passed_over=[])
            at_risk = [file for file in input_files if file in self.earlier]
            if is_written:
                at_risk += [file for file in input_files if file.is_relative_to(folder)]
                at_risk += [file for file in existing if file.resolve() not in self.earlier]
            if at_risk:
                names = abbreviate(list(dict.fromkeys(map(str, at_risk))))
                raise InputError(
                    f'The results in {self.path} could replace {names}. Choose another --out-dir.'
                )
            to_delete += [file for file in existing if file.resolve() in self.earlier]
        for file in to_delete:
            file.unlink()
