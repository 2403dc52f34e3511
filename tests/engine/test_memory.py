import platform

import pytest
import torch
from helpers import python
from mmdet.models import SSDHead
from torch.testing import assert_close

from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.engine.hooks import memory

on_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason='checks training on a CPU')
BATCH_OF_5 = ['train_dataloader.batch_size=5']


def gpu_is_full(*_):
    raise torch.cuda.OutOfMemoryError('CUDA out of memory. Tried to allocate 2.00 GiB')


@pytest.mark.parametrize('fail', [gpu_is_full, lambda *_: torch.empty(2**60, dtype=torch.uint8)])
def test_running_out_names_the_remedy(project, monkeypatch, fail):
    monkeypatch.setattr(SSDHead, 'forward', fail)
    project.train().refused('Out of memory', 'train_dataloader.batch_size=', '14 GB')


@on_cpu
def test_a_batch_that_cannot_fit_is_refused_before_the_system_kills_it(project, monkeypatch):
    monkeypatch.setattr(memory, 'free_bytes', lambda: 5_000_000)
    project.train(options=BATCH_OF_5).refused('A batch of 5 needs', 'train_dataloader.batch_size=')


@on_cpu
def test_the_probe_leaves_training_as_it_was(project, monkeypatch):
    project.train(options=BATCH_OF_5).ok()
    probed = read_checkpoint(project.last)['state_dict']
    monkeypatch.setattr(memory, 'free_bytes', lambda: None)
    project.work = project.root / 'second'
    project.train(options=BATCH_OF_5).ok()
    assert_close(read_checkpoint(project.work / 'epoch_2.pth')['state_dict'], probed)


@pytest.mark.skipif(platform.libc_ver()[0] != 'glibc', reason='only glibc is told to keep memory')
def test_freed_memory_is_kept_neither_in_a_worker_nor_after_training():
    code = """
import os, re
from lct_mm.common.process import keep_freed_memory
def megabytes():
    return int(re.search(r'VmRSS:\\s+(\\d+)', open('/proc/self/status').read())[1]) // 1024
def use_and_free():
    activations = b'x' * 2**28
    del activations
    print(megabytes(), flush=True)
with keep_freed_memory():
    use_and_free()
    if os.fork() == 0:
        print(megabytes(), flush=True)
        os._exit(0)
    os.wait()
use_and_free()
"""
    parent, worker, afterwards = map(int, python(code).stdout.split())
    assert parent - worker > 200
    assert parent - afterwards > 200
