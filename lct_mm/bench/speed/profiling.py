"""Breaks a model's time down by part of the model, and by operation."""

import json
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

from torch.autograd import DeviceType

from ...deploy.runtime import OnnxSession
from .measure import profiler, synchronized_time, time_call
from .modes import PreparedModel

PROFILED_CALLS = 5
PHASES = ('data', 'forward', 'loss', 'backward', 'optimiser')


def by_part(run: PreparedModel, device: str) -> dict[str, float]:
    """Return the fraction of a call's time that each child module of the model takes.

    For a training step, return the fraction of each of ``PHASES`` instead. Time that no timed
    method accounts for goes to the loss, or in inference to decoding and NMS. An exported model
    gives an empty dict.
    """
    if run.image is not None:
        return {}
    spent: dict[str, float] = defaultdict(float)

    def timed(name: str, forward: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            start = synchronized_time(device)
            result = forward(*args, **kwargs)
            spent[name] += synchronized_time(device) - start
            return result

        return call

    if run.step:
        methods = run.step.methods_by_phase()
    else:
        methods = [(name, part, 'forward') for name, part in run.model.named_children()]
    # The methods are patched because some heads call `forward` directly, which bypasses hooks.
    with ExitStack() as patches:
        for name, owner, method in methods:
            patches.enter_context(
                mock.patch.object(owner, method, timed(name, getattr(owner, method)))
            )
        total = sum(time_call(run.call, device) for _ in range(PROFILED_CALLS))
    remainder = 'loss' if run.step else 'the rest: decoding and NMS'
    spent[remainder] = total - sum(spent.values())
    return {name: spent[name] / total for name in (PHASES if run.step else spent)}


def by_operation(run: PreparedModel, device: str) -> dict[str, float]:
    """Return each operation's fraction of the time spent in operations, largest first.

    OpenVINO is not profiled, and gives an empty dict.
    """
    spent: Counter[str] = Counter()
    if run.image is None:
        with profiler(device) as profile:
            for _ in range(PROFILED_CALLS):
                run.call()
        for event in profile.key_averages():
            if not device.startswith('cuda'):
                spent[event.key] = event.self_cpu_time_total
            elif event.device_type == DeviceType.CUDA:
                # Only kernels count. The operators that launch them would count the time twice.
                spent[event.key] = event.self_device_time_total
    elif run.model is not None:
        with tempfile.TemporaryDirectory() as folder:
            session = OnnxSession(run.model, Path(folder, 'profile'))
            for _ in range(PROFILED_CALLS):
                session(run.image)
            events = json.loads(Path(session.session.end_profiling()).read_text())
        for event in events:
            if event['name'].endswith('_kernel_time'):
                spent[event['args']['op_name']] += event['dur']
    return {name: duration / spent.total() for name, duration in spent.most_common()}
