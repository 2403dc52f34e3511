"""The predictions and pictures that a test saves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.registry import METRICS
from mmengine.runner import Runner

from ..common.defaults import DEFAULT_SCORE_THR
from ..common.errors import InputError
from ..configuration.building import build_image_reader
from ..tasks import DETECTION, SEGMENTATION, Task
from .drawing import make_palette, side_by_side
from .results import RESULT_TYPES, DetectionResult
from .writers import OutputNames, common_folder, picture_suffix, save_mask, save_picture

#: Marks what a test has written, and a later test may replace. A folder holds a file of this
#: name. A pickle ends with these bytes, after the point at which unpickling stops.
MARKER = '.lct-mm-results'


class OutputHook(Hook):
    """A test's ``--out`` and ``--show-dir``.

    The libraries' own hooks bury the pictures in the log's folder and ignore the EXIF frame.
    """

    priority = 'HIGH'  # done before an EMA hook goes over the data again, with the raw weights

    def __init__(self, task: Task, out: Path | None, show_dir: Path | None) -> None:
        pickles = out is not None and out.suffix in ('.pkl', '.pickle')
        if out and task.dump_metric and not pickles:
            raise InputError(f'--out writes a pickle, so {out} must end in .pkl.')
        if pickles and not task.dump_metric:
            raise InputError(f'--out writes one PNG for each mask, so give a folder, not {out}.')
        if pickles and out and out.exists() and not out.read_bytes().endswith(MARKER.encode()):
            raise InputError(f'{out} exists, and is not the result of a test. Choose another name.')
        self.task, self.out, self.show_dir = task, out, show_dir
        self.folders = list(filter(None, (out if task is SEGMENTATION else None, show_dir)))
        for folder in self.folders:
            if folder.exists() and any(folder.iterdir()) and not (folder / MARKER).exists():
                raise InputError(f'{folder} holds other files than results. Give a new folder.')

    def before_test(self, runner: Runner) -> None:
        dataset, self.reader = runner.test_dataloader.dataset, build_image_reader(runner.cfg)
        self.classes = list(map(str, dataset.metainfo.get('classes') or ()))
        self.palette = make_palette(len(self.classes), dataset.metainfo.get('palette'))
        paths = [Path(dataset.get_data_info(index)['img_path']) for index in range(len(dataset))]
        self.root = common_folder([path.absolute() for path in paths])
        self.mask_names, self.picture_names = OutputNames(self.root), OutputNames(self.root)
        for file in sorted(path.absolute() for path in paths):  # the same names in every process
            self.mask_names(file, '.png')
            self.picture_names(file, picture_suffix(file))
        data_root = Path(getattr(dataset, 'data_root', None) or self.root).resolve()
        for folder in self.folders:
            inputs = [data_root, *{path.resolve().parent for path in paths}]
            if any(path.is_relative_to(folder.resolve()) for path in inputs):
                raise InputError(f'{folder} holds the images to test. Give a new folder.')
            folder.mkdir(parents=True, exist_ok=True)
            (folder / MARKER).touch()
        self.dump = None
        if self.out and self.task.dump_metric:
            self.dump = METRICS.build(dict(type=self.task.dump_metric, out_file_path=str(self.out)))
            runner.test_evaluator.metrics.append(self.dump)

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: object, outputs: Sequence[Any]
    ) -> None:
        for sample in outputs if self.folders else ():
            file = Path(sample.img_path).absolute()
            found = RESULT_TYPES[self.task].predicted(sample)
            if self.out and self.task is SEGMENTATION:
                save_mask(found['mask'], self.palette, self.out / self.mask_names(file, '.png'))
            if self.show_dir:
                self._draw(
                    sample, found, self.show_dir / self.picture_names(file, picture_suffix(file))
                )

    def _draw(self, sample: Any, found: dict[str, Any], path: Path) -> None:
        kind = RESULT_TYPES[self.task]
        image = self.reader.view(sample.img_path, tuple(sample.ori_shape))[..., ::-1]
        common: dict[str, Any] = dict(image=image, classes=self.classes, palette=self.palette)
        if self.task is DETECTION:
            found = DetectionResult.above(found, DEFAULT_SCORE_THR)
        picture = kind(**common, **found).plot()
        if truth := kind.labelled(sample, len(self.classes)):
            picture = side_by_side(kind(**common, **truth).plot(), picture)
        save_picture(picture, path)

    def after_test_epoch(self, runner: Runner, metrics: object = None) -> None:
        if self.dump and self.out:
            runner.test_evaluator.metrics.remove(self.dump)
            if is_main_process():
                with self.out.open('ab') as file:
                    file.write(MARKER.encode())
        self.out, self.show_dir, self.folders = None, None, []
