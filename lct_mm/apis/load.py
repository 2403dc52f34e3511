"""Opens a trained model or an exported file, ready to predict."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

import torch
from mmengine.registry import DefaultScope

from ..common import console
from ..common.defaults import DEFAULT_SCORE_THR, PRECISIONS, RUNTIMES
from ..common.errors import InputError
from ..deploy import require_onnx
from ..deploy.backend import OnnxBackend
from ..deploy.converted import OnnxRuntimeSwitch, can_convert
from ..inference.backend import Backend, TorchBackend
from ..inference.loading import ModelSource, open_model
from ..inference.predictor import Predictor

#: The scope, the random numbers and the types that may be unpickled belong to the whole process.
_LOADING = RLock()


def load(
    model: ModelSource,
    device: str | None = None,
    *,
    runtime: str = 'pytorch',
    precision: str | None = None,
    score_thr: float = DEFAULT_SCORE_THR,
    batch_size: int | None = None,
    tile: int | None = None,
    image_size: int | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> Predictor:
    """A predictor, to be called with images.

    Args:
        model: A work directory, a checkpoint, ``[config, checkpoint]`` or an ``.onnx`` file.
        device: Such as ``'cpu'`` or ``'cuda:1'``. By default a GPU, if there is one.
        runtime: ``'onnx'`` runs the network in ONNX Runtime, which is faster on a CPU. The first
            call converts the model, which takes some seconds once; the result is cached.
        precision: ``'fp32'`` by default. ``'bf16'`` or ``'fp16'`` is faster on some hardware.
        score_thr: Keep the detections that score above this.
        batch_size: How many images run at once. By default, what suits the device.
        tile: Cut larger images into overlapping squares of this side.
        image_size: The side of the model's input, in place of the trained one.
        cfg_options: Settings to override, such as ``{'model.test_cfg.max_per_img': 500}``.
    """
    if precision and precision not in PRECISIONS:
        raise InputError(f'--precision takes {", ".join(PRECISIONS)}, not {precision!r}.')
    if runtime not in RUNTIMES:
        raise InputError(f'runtime takes {" or ".join(RUNTIMES)}, not {runtime!r}.')
    if runtime == 'onnx':
        if device not in (None, 'cpu') or precision not in (None, 'fp32'):
            raise InputError(
                'ONNX Runtime runs on the CPU in fp32. Leave out --device and --precision.'
            )
        require_onnx()
    words = [model] if isinstance(model, str | Path) else list(model)
    backend: Backend
    if len(words) == 1 and isinstance(file := words[0], str | Path) and str(file).endswith('.onnx'):
        if precision or image_size or cfg_options or device not in (None, 'cpu'):
            raise InputError(
                f'{file} runs on the CPU, as it was exported. Leave out --device, --precision, '
                '--image-size and --cfg-options, or give the checkpoint.'
            )
        backend = OnnxBackend.from_file(Path(file).expanduser())
    else:
        device = 'cpu' if runtime == 'onnx' else device
        with isolated():
            trained = open_model(words, cfg_options=cfg_options, image_size=image_size)
            with trained.damage_errors():
                backend = TorchBackend(trained, device, score_thr, precision or 'fp32')
        if runtime == 'onnx' and can_convert(backend):
            OnnxRuntimeSwitch(backend)
    return Predictor(backend, score_thr, batch_size, tile)


@contextmanager
def isolated() -> Iterator[None]:
    """Leave the caller's console, random numbers and OpenMMLab scope as they were."""
    with (
        _LOADING,
        console.quiet(),
        torch.random.fork_rng([]),
        DefaultScope.overwrite_default_scope('lct_mm'),
    ):
        yield
