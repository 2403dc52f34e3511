"""Measures the images a second of `lct-mm train`, beside the stock stack.

    python benchmarks/training_speed.py SAMPLE_DATA

The stock stack is mmengine's own Runner on the same config and backbone, in fp32, with OpenCV's
decoder and the libraries' own losses and transforms. The runs take turns. Each loads its images
in its own process, so that processor time covers all the work. The first steps are left out.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise, product
from pathlib import Path
from typing import Any
from unittest import mock

WARM_UP_STEPS = 2
#: Each task's config, dataset, batch size, and steps that are timed.
CASES = {
    'classification': ('lct_{}_imagenet', 'imagenette', 16, 4),
    'detection': ('ssdlite_lct_{}_coco', 'coco', 8, 3),
    'segmentation': ('deeplabv3_lct_{}_coco', 'coco', 4, 3),
}
MODES = ('stock', 'default', 'fp32')


def print_step_times(task: str, size: str, mode: str, data: str) -> None:
    """Train a few steps in this process, and print the processor time and the clock after each."""
    from mmengine.hooks import RuntimeInfoHook
    from mmengine.runner import Runner

    import lct_mm
    from lct_mm.apis.train import configure_run
    from lct_mm.configuration.options import TrainOptions
    from lct_mm.configuration.stated_settings import loading_steps

    config, dataset, batch, steps = CASES[task]
    settings: dict[str, Any] = {'train_dataloader.num_workers': 0, 'randomness.seed': 0}
    settings['param_scheduler'] = None  # the paper's warm-up is longer than a run on a sample
    settings['train_dataloader.persistent_workers'] = False
    if task == 'classification':
        settings['model.head.num_classes'] = 10
    options: dict[str, Any] = dict(
        data_root=Path(data, dataset), from_scratch=True, batch_size=batch, cfg_options=settings
    )
    marks = []

    def mark(*_: Any, **__: Any) -> None:
        marks.append((time.process_time(), time.perf_counter()))
        if len(marks) == WARM_UP_STEPS + steps:
            print(json.dumps(marks), flush=True)
            os._exit(0)

    with mock.patch.object(RuntimeInfoHook, 'after_train_iter', mark):
        if mode == 'stock':
            cfg, _ = configure_run(config.format(size), TrainOptions(**options))
            for step in loading_steps(cfg.train_dataloader):
                step['imdecode_backend'] = 'cv2'
            Runner.from_cfg(cfg).train()
        else:
            precision = 'fp32' if mode == 'fp32' else None
            lct_mm.train(config.format(size), precision=precision, **options)


def step_seconds(task: str, size: str, mode: str, data: Path, threads: int) -> list[float]:
    """Time the steps of a new process: by processor time on one thread, and else by the clock."""
    script = [sys.executable, '-W', 'ignore', str(Path(__file__).resolve())]
    command = [*script, '--one-run', task, size, mode, str(data.resolve())]
    environment = dict(os.environ, OMP_NUM_THREADS=str(threads))
    with tempfile.TemporaryDirectory() as folder:
        out = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    marks = json.loads(out.splitlines()[-1])[WARM_UP_STEPS - 1 :]
    times = [clock if threads > 1 else processor for processor, clock in marks]
    return [after - before for before, after in pairwise(times)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=Path, help='a folder with imagenette and coco')
    parser.add_argument('--sizes', nargs='+', default=['tiny', 'base'])
    parser.add_argument('--tasks', nargs='+', default=list(CASES), choices=CASES)
    parser.add_argument('--threads', type=int, default=1)
    parser.add_argument('--rounds', type=int, default=2)
    args = parser.parse_args()
    print('| model | batch | stock, images/s | default | fp32 |\n| --- | --- | --- | --- | --- |')
    for task, size in product(args.tasks, args.sizes):
        config, _, batch, _ = CASES[task]
        times: dict[str, list[float]] = {mode: [] for mode in MODES}
        for _, mode in product(range(args.rounds), MODES):
            times[mode] += step_seconds(task, size, mode, args.data, args.threads)
        stock, *others = (batch / statistics.median(times[mode]) for mode in MODES)
        cells = ' | '.join(f'{speed:.1f} ({speed / stock:.2f}×)' for speed in others)
        print(f'| `{config.format(size)}` | {batch} | {stock:.1f} | {cells} |', flush=True)


if __name__ == '__main__':
    if sys.argv[1:2] == ['--one-run']:
        print_step_times(*sys.argv[2:])
    else:
        main()
