"""Training images a second of this checkout beside another, through `lct-mm train` itself.

    git worktree add ../stock 12d4b2a
    python benchmarks/training_speed.py ../stock SAMPLE_DATA

The runs take turns. Each loads its images in its own process, so that processor time covers all
the work. The first steps are left out.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from itertools import pairwise, product
from pathlib import Path

WARM_UP = 2
#: Each task's config, dataset, batch size, and steps that are timed.
CASES = {
    'classification': ('lct_{}_imagenet', 'imagenette', 16, 4),
    'detection': ('ssdlite_lct_{}_coco', 'coco', 8, 3),
    'segmentation': ('deeplabv3_lct_{}_coco', 'coco', 4, 3),
}
#: Runs in either checkout, so it uses only the command and mmengine.
RUN = """
import json, os, sys, time
from lct_mm.cli import main
from mmengine.hooks import RuntimeInfoHook

marks = []
def mark(*_, **__):
    marks.append((time.process_time(), time.perf_counter()))
    if len(marks) == int(sys.argv[1]):
        print(json.dumps(marks), flush=True)
        os._exit(0)
RuntimeInfoHook.after_train_iter = mark
main(sys.argv[2:])
"""


def step_seconds(checkout: Path, words: list[str], steps: int, threads: int) -> list[float]:
    """Processor time on one thread, and otherwise the clock's."""
    environment = dict(os.environ, PYTHONPATH=str(checkout.resolve()), OMP_NUM_THREADS=str(threads))
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, '-W', 'ignore', '-c', RUN, str(WARM_UP + steps), *words]
        out = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    marks = [each[threads > 1] for each in json.loads(out.splitlines()[-1])][WARM_UP - 1 :]
    return [after - before for before, after in pairwise(marks)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('stock', type=Path)
    parser.add_argument('data', type=Path, help='a folder with imagenette and coco')
    parser.add_argument('--sizes', nargs='+', default=['tiny', 'base'])
    parser.add_argument('--tasks', nargs='+', default=list(CASES), choices=CASES)
    parser.add_argument('--threads', type=int, default=1)
    parser.add_argument('--rounds', type=int, default=2)
    args = parser.parse_args()
    ours = Path(__file__).parents[1]
    print('| model | batch | stock, images/s | default | fp32 |\n| --- | --- | --- | --- | --- |')
    for task, size in product(args.tasks, args.sizes):
        config, data, batch, steps = CASES[task]
        words = ['train', config.format(size), '--data-root', str((args.data / data).resolve())]
        words += ['--from-scratch', '--batch-size', str(batch), '--cfg-options']
        words += ['train_dataloader.num_workers=0', 'randomness.seed=0']
        words += ['model.head.num_classes=10'] * (task == 'classification')
        runs = [(args.stock, words), (ours, words), (ours, [*words, '--precision', 'fp32'])]
        times: list[list[float]] = [[] for _ in runs]
        for _, (index, (checkout, command)) in product(range(args.rounds), enumerate(runs)):
            times[index] += step_seconds(checkout, command, steps, args.threads)
        stock, *others = (batch / statistics.median(each) for each in times)
        cells = ' | '.join(f'{each:.1f} ({each / stock:.2f}×)' for each in others)
        print(f'| `{words[1]}` | {batch} | {stock:.1f} | {cells} |', flush=True)


if __name__ == '__main__':
    main()
