"""Where a run's time goes: by part of the model, and by operation."""

import json
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

from torch.autograd import DeviceType

from ...deploy.runtime import Session
from .measure import now, profiler, seconds
from .modes import Run

CALLS = 5
PHASES = ('data', 'forward', 'loss', 'backward', 'optimiser')


def by_part(run: Run, device: str) -> dict[str, float]:
    """Each part's fraction of the time, or each phase's of a training step. A file has no parts."""
    if run.image is not None:
        return {}
    spent: dict[str, float] = defaultdict(float)

    def timed(name: str, forward: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            start = now(device)
            result = forward(*args, **kwargs)
            spent[name] += now(device) - start
            return result

        return call

    parts = [(name, part, 'forward') for name, part in run.model.named_children()]
    with ExitStack() as patches:  # some heads bypass hooks
        for name, owner, method in run.step.methods_by_phase() if run.step else parts:
            patches.enter_context(
                mock.patch.object(owner, method, timed(name, getattr(owner, method)))
            )
        total = sum(seconds(run.call, device) for _ in range(CALLS))
    spent['loss' if run.step else 'the rest: decoding and NMS'] = total - sum(spent.values())
    return {name: spent[name] / total for name in (PHASES if run.step else spent)}


def by_operation(run: Run, device: str) -> dict[str, float]:
    """Each operation's fraction of the time inside operations, largest first."""
    spent: Counter[str] = Counter()
    if run.image is None:
        with profiler(device) as profile:
            for _ in range(CALLS):
                run.call()
        for event in profile.key_averages():
            if not device.startswith('cuda'):
                spent[event.key] = event.self_cpu_time_total
            elif event.device_type == DeviceType.CUDA:  # the kernels, not also the ops above them
                spent[event.key] = event.self_device_time_total
    elif run.model is not None:
        with tempfile.TemporaryDirectory() as folder:
            session = Session(run.model, Path(folder, 'profile'))
            for _ in range(CALLS):
                session(run.image)
            events = json.loads(Path(session.session.end_profiling()).read_text())
        for event in events:
            if event['name'].endswith('_kernel_time'):
                spent[event['args']['op_name']] += event['dur']
    return {name: each / spent.total() for name, each in spent.most_common()}
