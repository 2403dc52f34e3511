"""Times `lct-mm predict` beside the library's own inferencer, from process start to exit.

    python benchmarks/predict_speed.py CONFIG CHECKPOINT PHOTOS [--other CHECKOUT]

Nothing is drawn. "The runtime alone" opens the converted network and runs it once for each photo,
on an input that is already in memory. `predict` finds the model in its cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lct_mm.datasets.images import images_under

INFERENCER = """
import sys, lct_mm
from mmengine import Config
config, checkpoint, *photos = sys.argv[1:]
library = Config.fromfile(config).default_scope
if library == 'mmdet':
    from mmdet.apis import DetInferencer
    inferencer = DetInferencer(config, checkpoint, 'cpu', show_progress=False)
elif library == 'mmseg':
    from mmseg.apis import MMSegInferencer
    inferencer = MMSegInferencer(config, checkpoint, device='cpu')
else:
    from mmpretrain import ImageClassificationInferencer
    inferencer = ImageClassificationInferencer(config, checkpoint, 'cpu')
for start in range(0, len(photos), 100):
    inferencer(photos[start : start + 100])
"""
RUNTIME_ALONE = """
import sys, numpy, onnxruntime
model, count, threads = sys.argv[1:]
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(threads)
session = onnxruntime.InferenceSession(model, options)
image = numpy.random.randn(*session.get_inputs()[0].shape).astype('float32')
for _ in range(int(count)):
    session.run(None, dict(image=image))
"""


def main() -> None:
    import torch

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ('config', 'checkpoint', 'photos'):
        parser.add_argument(name, type=lambda path: str(Path(path).resolve()))
    parser.add_argument('--other', type=Path, help='another checkout, whose `predict` is timed too')
    parser.add_argument('--count', type=int, default=1000)
    args = parser.parse_args()
    photos = list(map(str, images_under(Path(args.photos))[: args.count]))
    model, ours = [args.config, args.checkpoint], Path(__file__).resolve().parents[1]
    predict = ['-m', 'lct_mm', 'predict', '--device', 'cpu', '--no-pictures', '--overwrite', *model]

    with tempfile.TemporaryDirectory() as folder:

        def report(title: str, words: list[str], checkout: Path = ours) -> None:
            environment = dict(
                os.environ, XDG_CACHE_HOME=folder, PYTHONPATH=str(checkout.resolve())
            )
            command, started = [sys.executable, *words], time.perf_counter()
            subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
            print(f'| {title} | {time.perf_counter() - started:.1f} |', flush=True)

        print(f'| {len(photos):,} photos | seconds |')
        report("the library's inferencer", ['-c', INFERENCER, *model, *photos])
        if args.other:
            report("the other checkout's predict", [*predict, *photos], args.other)
        report('predict, one photo, converting', [*predict, photos[0], '--runtime', 'onnx'])
        report('predict', [*predict, *photos])
        (converted,) = Path(folder).rglob('*.onnx')
        sizes = str(len(photos)), str(torch.get_num_threads())
        report('the runtime alone', ['-c', RUNTIME_ALONE, str(converted), *sizes])
        report('predict, one photo', [*predict, photos[0]])
        if args.other:
            report("the other checkout's predict, one photo", [*predict, photos[0]], args.other)


if __name__ == '__main__':
    main()
