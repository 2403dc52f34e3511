"""Times a short `lct-mm train` from process start to exit, beside another checkout's.

    git worktree add ../other c0a25c9
    python benchmarks/short_runs.py ../other my.py --epochs 6

It also prints the part of each run that lies between its epochs and after its last step, the last
score, and what `--dry-run` projects for this checkout.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

#: Runs in either checkout, so it uses only the command and mmengine.
RUN = """
import sys, time
sys.path.remove('')  # the working directory may be a checkout
from lct_mm.cli import main
from mmengine.hooks import RuntimeInfoHook

step_ends, pauses = [], []
def mark_end(*_, **__):
    step_ends.append(time.perf_counter())
def mark_pause(*_, **__):
    pauses.extend(time.perf_counter() - end for end in step_ends[-1:])
for name, mark in (('after_train_iter', mark_end), ('before_train_epoch', mark_pause)):
    def marked(*args, own=getattr(RuntimeInfoHook, name), mark=mark, **kwargs):
        own(*args, **kwargs)
        mark()
    setattr(RuntimeInfoHook, name, marked)
main(sys.argv[1:])
mark_pause()
print(sum(pauses))
"""


def train(checkout: Path, words: list[str]) -> tuple[float, str]:
    """Return the seconds that the process took, and its output."""
    environment = dict(os.environ, PYTHONPATH=str(checkout.resolve()))
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, '-c', RUN, 'train', *words, '--work-dir', folder]
        started = time.perf_counter()
        out = subprocess.check_output(command, env=environment, text=True)
        return time.perf_counter() - started, out


def main() -> None:
    other, *words = sys.argv[1:] or sys.exit(__doc__)
    ours = Path(__file__).parents[1]
    print('| checkout | seconds | between epochs | last scores |')
    for name, checkout in (('other', Path(other)), ('this', ours)):
        seconds, out = train(checkout, words)
        pauses = float(out.splitlines()[-1]) / seconds
        scores = re.findall(r'^  (?:\S+top1|\S+bbox_mAP|mIoU) +(\S+)', out, re.MULTILINE)
        print(f'| {name} | {seconds:.1f} | {pauses:.0%} | {", ".join(scores)} |', flush=True)
    _, out = train(ours, [*words, '--dry-run'])
    print('Projected:', *re.findall(r'hours \((.*)\)', out))


if __name__ == '__main__':
    main()
