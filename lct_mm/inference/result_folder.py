"""Keeps ``predict`` from replacing any file that an earlier ``predict`` did not write."""

import json
from collections.abc import Sequence
from pathlib import Path

from ..common.errors import MALFORMED, InputError, abbreviate, as_input_error
from ..datasets.images import IMAGE_SUFFIXES, images_under
from .labels import DATASET
from .sources import find_files
from .video import VIDEO_SUFFIXES
from .writers import MASKS, PICTURES, RESULTS


class ResultFolder:
    """The ``--out-dir`` of ``predict``. Its ``predictions.json`` lists the files that it drew."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path = path
        #: The pictures and masks of the earlier run, as resolved paths.
        self.earlier: set[Path] = set()
        results = path / RESULTS
        self.has_results = results.exists()
        if not self.has_results:
            return
        with as_input_error(
            MALFORMED,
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
        """Return the files to predict. A search of a folder around this one skips its results."""
        dataset, files = (self.path / DATASET).resolve(), []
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
        """Delete the earlier pictures and masks, unless the new ones could replace other files."""
        input_files, earlier = [file.resolve() for file in inputs], []
        for name, is_written in ((PICTURES, pictures), (MASKS, masks)):
            folder = (self.path / name).resolve()
            held = images_under(folder, VIDEO_SUFFIXES, passed_over=[]) if folder.is_dir() else []
            at_risk = [file for file in input_files if file in self.earlier]
            if is_written:
                at_risk += [file for file in input_files if file.is_relative_to(folder)]
                at_risk += [file for file in held if file.resolve() not in self.earlier]
            if at_risk:
                names = abbreviate(list(dict.fromkeys(map(str, at_risk))))
                raise InputError(
                    f'The results in {self.path} could replace {names}. Choose another --out-dir.'
                )
            earlier += [file for file in held if file.resolve() in self.earlier]
        for file in earlier:
            file.unlink()
