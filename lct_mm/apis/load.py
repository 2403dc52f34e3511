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
from ..deploy.runtime_switch import OnnxRuntimeSwitch, can_convert
from ..inference.backend import Backend, TorchBackend
from ..inference.loading import ModelSource, open_model
from ..inference.predictor import Predictor

#: Only one thread loads at a time, because the registry scope, the random state and the list of
#: types that may be unpickled are global.
_LOAD_LOCK = RLock()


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
    """Load a trained model or an exported file, ready to predict.

    This leaves the caller's logging, random state and OpenMMLab scope as they were.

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

    Returns:
        A :class:`Predictor`, to be called with images.

    Raises:
        InputError: If the model cannot be opened, or an argument does not apply to it.

    Example:
        >>> model = lct_mm.load('work_dirs/my')
        >>> model('photo.jpg').plot().save('found.jpg')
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
    file = words[0] if len(words) == 1 else None
    if isinstance(file, str | Path) and str(file).endswith('.onnx'):
        if precision or image_size or cfg_options or device not in (None, 'cpu'):
            raise InputError(
                f'{file} runs on the CPU, as it was exported. Leave out --device, --precision, '
                '--image-size and --cfg-options, or give the checkpoint.'
            )
        backend = OnnxBackend.from_file(Path(file).expanduser())
    else:
        if runtime == 'onnx':
            device = 'cpu'
        with isolated():
            trained = open_model(words, cfg_options=cfg_options, image_size=image_size)
            with trained.damage_errors():
                backend = TorchBackend(trained, device, score_thr, precision or 'fp32')
        if runtime == 'onnx' and can_convert(backend):
            OnnxRuntimeSwitch(backend)
    return Predictor(backend, score_thr, batch_size, tile)


@contextmanager
def isolated() -> Iterator[None]:
    """Run a block quietly, and restore the CPU's random state and the OpenMMLab scope after it.

    Only one thread at a time can be inside this context.
    """
    with (
        _LOAD_LOCK,
        console.quiet(),
        torch.random.fork_rng([]),
        DefaultScope.overwrite_default_scope('lct_mm'),
    ):
        yield
