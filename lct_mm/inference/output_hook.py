"""Saves the predictions and pictures of ``lct-mm test``."""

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
from ..tasks import Task
from .drawing import make_palette, side_by_side
from .handlers import PREDICTION_HANDLERS
from .results import RESULT_TYPES
from .writers import OutputNames, common_folder, picture_suffix, save_mask, save_picture

#: Marks an output as written by a test, so that a later test may replace it. A folder holds a file
#: of this name. A pickle ends with these bytes, after the point at which unpickling stops.
MARKER = '.lct-mm-results'


class OutputHook(Hook):
    """Writes the files for a test's ``--out`` and ``--show-dir``.

    The OpenMMLab visualisation hooks are not used, because they put the pictures deep inside the
    log's folder and ignore the EXIF orientation.

    Args:
        task: The model's task.
        out: A pickle file for the predictions or, for segmentation, a folder for the masks.
        show_dir: A folder for pictures of the ground truth beside the prediction.
    """

    # This hook must finish before an EMA hook runs the test set again with the raw weights.
    priority = 'HIGH'

    def __init__(self, task: Task, out: Path | None, show_dir: Path | None) -> None:
        is_pickle = out is not None and out.suffix in ('.pkl', '.pickle')
        if out and task.dump_metric and not is_pickle:
            raise InputError(f'--out writes a pickle, so {out} must end in .pkl.')
        if is_pickle and not task.dump_metric:
            raise InputError(f'--out writes one PNG for each mask, so give a folder, not {out}.')
        if is_pickle and out and out.exists() and not out.read_bytes().endswith(MARKER.encode()):
            raise InputError(f'{out} exists, and is not the result of a test. Choose another name.')
        self.task = task
        self.handler = PREDICTION_HANDLERS[task]
        self.out = out
        self.show_dir = show_dir
        self.mask_dir = out if self.handler.predicts_mask else None
        self.folders = [folder for folder in (self.mask_dir, show_dir) if folder]
        for folder in self.folders:
            if folder.exists() and any(folder.iterdir()) and not (folder / MARKER).exists():
                raise InputError(f'{folder} holds other files than results. Give a new folder.')

    def before_test(self, runner: Runner) -> None:
        """Name every output, create the folders, and add the metric that pickles predictions."""
        dataset = runner.test_dataloader.dataset
        self.reader = build_image_reader(runner.cfg)
        self.classes = list(map(str, dataset.metainfo.get('classes') or ()))
        self.palette = make_palette(len(self.classes), dataset.metainfo.get('palette'))
        paths = [Path(dataset.get_data_info(index)['img_path']) for index in range(len(dataset))]
        self.root = common_folder([path.absolute() for path in paths])
        self.mask_names, self.picture_names = OutputNames(self.root), OutputNames(self.root)
        # Reserving the names in sorted order gives every process the same names.
        for file in sorted(path.absolute() for path in paths):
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
        """Save the mask and the picture of each image in a batch, if they were asked for."""
        if not self.folders:
            return
        for sample in outputs:
            file = Path(sample.img_path).absolute()
            prediction = RESULT_TYPES[self.task].prediction_arrays(sample)
            if self.mask_dir:
                name = self.mask_names(file, '.png')
                save_mask(prediction['mask'], self.palette, self.mask_dir / name)
            if self.show_dir:
                name = self.picture_names(file, picture_suffix(file))
                self._save_comparison(sample, prediction, self.show_dir / name)

    def _save_comparison(self, sample: Any, prediction: dict[str, Any], path: Path) -> None:
        """Save a picture of the prediction, with the ground truth on its left if there is any."""
        result_type = RESULT_TYPES[self.task]
        image = self.reader.view(sample.img_path, tuple(sample.ori_shape))[..., ::-1]
        common: dict[str, Any] = dict(image=image, classes=self.classes, palette=self.palette)
        prediction = self.handler.apply_threshold(prediction, DEFAULT_SCORE_THR)
        picture = result_type(**common, **prediction).plot()
        if truth := result_type.ground_truth_arrays(sample, len(self.classes)):
            picture = side_by_side(result_type(**common, **truth).plot(), picture)
        save_picture(picture, path)

    def after_test_epoch(self, runner: Runner, metrics: object = None) -> None:
        """Mark the pickle as a test's output, and save nothing in any later pass over the data."""
        if self.dump and self.out:
            runner.test_evaluator.metrics.remove(self.dump)
            if is_main_process():
                with self.out.open('ab') as file:
                    file.write(MARKER.encode())
        self.out = self.mask_dir = self.show_dir = None
        self.folders = []
