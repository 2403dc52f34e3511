"""Pictures and files of predictions, made by the libraries' own visualisers and metrics."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from mmengine.hooks import Hook
from mmengine.registry import METRICS
from mmengine.runner import Runner
from PIL import Image

from ..datasets.images import read_image
from ..defaults import DEFAULT_SCORE_THR
from ..errors import InputError
from ..files import atomic_write
from ..tasks import SEGMENTATION, Task
from ..tasks.segmentation import predicted_mask

#: Marks a folder that a test has written to, and that a later one may write to again.
MARKER = '.lct-mm-results'


def draw(
    task: Task, visualizer: Any, image: np.ndarray, sample: Any, path: Path, score_thr: float
) -> None:
    """Save a BGR image with a sample's prediction."""
    as_text = matplotlib.rc_context({'text.parse_math': False})  # such as a `$` in a class name
    with as_text, warnings.catch_warnings():
        warnings.filterwarnings('ignore', '.* is out of bounds')  # as is any box at the edge
        task.draw(visualizer, np.ascontiguousarray(image[..., ::-1]), sample, path, score_thr)


def common_folder(images: Sequence[Path]) -> Path:
    """Outputs are named by their image's path from here, which keeps namesakes apart."""
    return Path(os.path.commonpath([image.parent for image in images]))


def save_mask(labels: np.ndarray, palette: Sequence[Sequence[int]], path: Path) -> None:
    """Save labels as a palette PNG, or as a 16-bit one if there are too many classes for that."""
    small = len(palette) <= 256
    mask = Image.fromarray(labels.astype(np.uint8 if small else np.uint16))
    if small:
        mask.putpalette([value for colour in palette for value in colour])
    with atomic_write(path) as partial:
        mask.save(partial, 'PNG')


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
        self.task, self.out, self.show_dir = task, out, show_dir
        self.folders = list(filter(None, (out if task is SEGMENTATION else None, show_dir)))
        for folder in self.folders:
            if folder.exists() and any(folder.iterdir()) and not (folder / MARKER).exists():
                raise InputError(f'{folder} holds other files than results. Give a new folder.')

    def before_test(self, runner: Runner) -> None:
        dataset = runner.test_dataloader.dataset
        paths = (dataset.get_data_info(index)['img_path'] for index in range(len(dataset)))
        self.root = common_folder([Path(path).absolute() for path in paths])
        for folder in self.folders:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / MARKER).touch()
        self.dump = None
        if self.out and self.task.dump_metric:
            self.dump = METRICS.build(dict(type=self.task.dump_metric, out_file_path=str(self.out)))
            runner.test_evaluator.metrics.append(self.dump)

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: object, outputs: Sequence[Any]
    ) -> None:
        for sample in outputs:
            name = Path(sample.img_path).absolute().relative_to(self.root)
            if self.out and self.task is SEGMENTATION:
                palette = runner.visualizer.dataset_meta['palette']
                save_mask(predicted_mask(sample), palette, self.out / name.with_suffix('.png'))
            if self.show_dir:
                image = read_image(sample.img_path, tuple(sample.ori_shape))
                path = self.show_dir / name
                draw(self.task, runner.visualizer, image, sample, path, DEFAULT_SCORE_THR)

    def after_test_epoch(self, runner: Runner, metrics: object = None) -> None:
        if self.dump:
            runner.test_evaluator.metrics.remove(self.dump)
        self.out = self.show_dir = None
