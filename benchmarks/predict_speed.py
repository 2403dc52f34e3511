"""Times a detector's `predict` and `load` beside mmdet's own inferencer, in images a second.

    python benchmarks/predict_speed.py CONFIG CHECKPOINT PHOTOS VIDEO

The models are loaded beforehand, and nothing is drawn. The contestants take turns, so that a busy
machine slows them alike. Each figure is by the clock, and then by the CPU time of all threads.
"""

import argparse
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import mmcv
import numpy as np

import lct_mm
from lct_mm.console import silence
from lct_mm.datasets.images import images_under, read_image
from lct_mm.inference.sources import count_images

TURN = 100


def main() -> None:
    from mmdet.apis import DetInferencer

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ('config', 'checkpoint', 'photos', 'video'):
        parser.add_argument(name)
    parser.add_argument('--counts', nargs='+', type=int, default=[10, 1000])
    args = parser.parse_args()
    model = lct_mm.load([args.config, args.checkpoint], 'cpu')
    with silence():
        theirs = DetInferencer(args.config, args.checkpoint, 'cpu', show_progress=False)

    def inferencer(files: list[Path]) -> None:
        is_video = files == [Path(args.video)]
        for each in mmcv.VideoReader(args.video) if is_video else [list(map(str, files))]:
            theirs(each)

    def predict(files: list[Path]) -> None:
        loaded = mock.patch('lct_mm.apis.predict.load', return_value=model)
        with tempfile.TemporaryDirectory() as folder, loaded:
            lct_mm.predict('', files, out_dir=folder, pictures=False)

    backend, photos = model.backend, images_under(Path(args.photos))
    pixels = [read_image(each) for each in photos[: backend.batch_size]]
    batch = [backend.prepare(each) for each in pixels]

    def model_alone(files: list[Path]) -> None:
        for left in range(count_images(files), 0, -len(batch)):
            backend.run(batch[:left])

    contestants: dict[str, Callable[[list[Path]], object]] = {
        'DetInferencer': inferencer,
        'predict': predict,
        'load': lambda files: deque(model.stream(files), 0),
        'the model alone': model_alone,
    }
    size = min(TURN, len(photos))
    jobs = {
        f'{n} photos': [photos[: min(size, n - at)] for at in range(0, n, size)] * max(1, 50 // n)
        for n in args.counts
    }
    print('|', *(f' | {name}' for name in contestants), '|')
    for run in contestants.values():
        run(photos[:4])
    for title, turns in (jobs | {'video': [[Path(args.video)]]}).items():
        seconds = {name: np.zeros(2) for name in contestants}
        for files in turns:
            for name, run in contestants.items():
                seconds[name] -= time.perf_counter(), time.process_time()
                run(files)
                seconds[name] += time.perf_counter(), time.process_time()
        rates = (sum(map(count_images, turns)) / each for each in seconds.values())
        print(f'| {title}', *('| {:.1f} ({:.1f})'.format(*each) for each in rates), '|', flush=True)


if __name__ == '__main__':
    main()
