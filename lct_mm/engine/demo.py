"""The demo: generate data, train on it as any run does, and draw the result."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from ..datasets.shapes import IMAGE_SIZE, write_shapes
from . import jobs
from .config import load_config
from .predict import Predictor

CONFIG = 'ssdlite_lct_tiny_shapes'
ROWS, COLUMNS = 2, 4


def run_demo(work_dir: Path, options: Mapping[str, Any] | None = None) -> tuple[dict, Path]:
    """Returns the held-out scores and the path of a sheet of detections."""
    data, out_dir = work_dir / 'shapes', work_dir / 'predictions'
    write_shapes(data)
    cfg = load_config(CONFIG, options, data, work_dir)
    runner = jobs.train(cfg, resume='auto')

    predictor = Predictor(cfg, work_dir / f'epoch_{runner.epoch}.pth', score_thr=0.5)
    images = sorted((data / 'val2017').glob('*.jpg'))[: ROWS * COLUMNS]
    sheet = Image.new('RGB', (COLUMNS * IMAGE_SIZE, ROWS * IMAGE_SIZE))
    for index, record in enumerate(predictor.run(images, out_dir)):
        row, column = divmod(index, COLUMNS)
        with Image.open(out_dir / record['picture']) as picture:
            sheet.paste(picture, (column * IMAGE_SIZE, row * IMAGE_SIZE))
    sheet.save(path := work_dir / 'detections.png')
    return runner.last_scores, path
