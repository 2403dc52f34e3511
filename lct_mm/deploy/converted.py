"""Runs the network of a trained model in ONNX Runtime, without a manual export.

Only the layers are converted. The pipeline before them and the decoding after them stay the
library's own, so the results are PyTorch's within rounding.
"""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any, TypeGuard

import torch
from mmengine.logging import print_log
from platformdirs import user_cache_path
from torch import Tensor, nn

from ..common import console
from ..common.errors import CONFIG_ERRORS, InputError, summarize
from ..common.files import atomic_write
from ..engine.network import Network
from ..inference.backend import TorchBackend
from ..upstream import installed
from . import ONNX_PACKAGES
from .agreement import TOLERANCE, raw_difference
from .decoding import flatten, nest
from .runtime import Session, network_to_onnx

#: ONNX Runtime repays a conversion over about this many input pixels: 500 images of 320×320.
PIXELS_TO_CONVERT = 50_000_000
#: It repays opening a model that was converted earlier over about this many.
PIXELS_TO_OPEN = 4_000_000
#: An input size's share of a job is estimated once the size has come this many times.
MIN_SIGHTINGS = 4
#: The cache keeps the converted models that were used last, up to this many bytes.
CACHE_BYTES = 10**9

#: The key, in a converted model's metadata, of how the network nests its outputs.
NESTING = 'nesting'


class _FlatNetwork(nn.Module):
    """A network whose outputs are one flat tuple, as an ONNX model's are."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        layout = getattr(getattr(network.model, 'backbone', None), 'output_format', None)
        #: Decoding is faster on maps with their channels last, so the runtime returns them so.
        self.channels_last = layout == torch.channels_last

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = flatten(self.network(inputs))
        return tuple(self._permuted(output, 0, 2, 3, 1) for output in outputs)

    def restore_layout(self, output: Tensor) -> Tensor:
        return self._permuted(output, 0, 3, 1, 2)

    def _permuted(self, output: Tensor, *order: int) -> Tensor:
        return output.permute(*order) if self.channels_last and output.dim() == 4 else output


def can_convert(backend: object) -> TypeGuard[TorchBackend]:
    """Return True for a PyTorch model that runs on the CPU in fp32, if ONNX is installed."""
    return (
        isinstance(backend, TorchBackend)
        and (backend.device.type, backend.precision) == ('cpu', 'fp32')
        and hasattr(backend.model, 'extract_feat')
        and all(map(installed, ONNX_PACKAGES))
    )


class OnnxRuntimeSwitch:
    """Moves a back end's network to ONNX Runtime, for each input size that repays a conversion.

    Args:
        backend: A back end on the CPU, in fp32. Its model is changed in place.
        expected_images: How many images the job has. If that is not known, the first input size
            is converted at once, and any other size once it has come often enough.
        notify: Gets a sentence before a conversion, which takes some seconds.
    """

    def __init__(
        self,
        backend: TorchBackend,
        expected_images: int | None = None,
        notify: Callable[[str], object] = lambda _: None,
    ) -> None:
        self.expected_images, self.notify = expected_images, notify
        self.network = Network(backend.model, 'predict')
        self.flat = _FlatNetwork(self.network)
        #: The session of each input shape that has been converted, or None where that failed.
        self.sessions: dict[tuple[int, ...], Session | None] = {}
        self.seen: Counter[tuple[int, ...]] = Counter()
        self.digest, self.lock = '', Lock()
        self.network.route(self._run)

    def __deepcopy__(self, memo: dict) -> 'OnnxRuntimeSwitch':
        """The exporter copies the model, whose copy must not copy the sessions."""
        return self

    def _run(self, inputs: Tensor) -> Any:
        with self.lock:
            session = self._choose_session(inputs)
        if session is None:
            return self.network(inputs)
        by_image = [session(image) for image in inputs.contiguous().split(1)]
        maps = by_image[0] if len(inputs) == 1 else map(torch.cat, zip(*by_image, strict=True))
        return nest(json.loads(session.metadata[NESTING]), map(self.flat.restore_layout, maps))

    def _choose_session(self, inputs: Tensor) -> Session | None:
        shape = tuple(inputs.shape[1:])
        self.seen[shape] += len(inputs)
        has_failed = None in self.sessions.values()
        if shape in self.sessions or has_failed:
            return self.sessions.get(shape)
        pixels = self._expected_count(shape) * shape[1] * shape[2]
        if pixels >= PIXELS_TO_CONVERT or (pixels >= PIXELS_TO_OPEN and self._file(shape).exists()):
            self.sessions[shape] = self._open_or_convert(inputs[:1].contiguous())
        return self.sessions.get(shape)

    def _expected_count(self, shape: tuple[int, ...]) -> float:
        """Return how many more inputs of this shape the job is likely to have."""
        if self.expected_images is None:
            return self.seen[shape] if self.sessions else float('inf')
        if self.seen[shape] < MIN_SIGHTINGS:
            return 0
        left = self.expected_images - self.seen.total()
        # Tiles make more inputs than images, and then the count so far is the better guide.
        return left * self.seen[shape] / self.seen.total() if left >= 0 else self.seen[shape]

    def _open_or_convert(self, image: Tensor) -> Session | None:
        file = self._file(tuple(image.shape[1:]))
        with suppress(OSError, InputError):  # a missing, damaged or outdated file is made anew
            session = self._checked_session(file.read_bytes(), image)
            file.touch()
            return session
        size = '×'.join(map(str, image.shape[:1:-1]))
        self.notify(f'Converting the model for ONNX Runtime at {size}. This is done once.')
        try:
            content = self._convert(image)
            session = self._checked_session(content, image)
        except CONFIG_ERRORS as error:
            message = f'PyTorch runs this model, since it cannot be converted ({summarize(error)}).'
            with console.quiet():
                print_log(message, 'current', logging.WARNING)
            return None
        with suppress(OSError, InputError):  # without a cache, the next job converts again
            _add_to_cache(file, content)
        return session

    def _convert(self, image: Tensor) -> bytes:
        outputs = self.network(image)
        converted = network_to_onnx(self.flat, image, len(flatten(outputs)))
        converted.metadata_props.add(key=NESTING, value=json.dumps(outputs, default=lambda _: 0))
        return converted.SerializeToString()

    def _checked_session(self, content: bytes, image: Tensor) -> Session:
        session = Session(content)
        found, expected = session(image), self.flat(image)
        same_shapes = [x.shape for x in found] == [x.shape for x in expected]
        differences = map(raw_difference, found, expected)
        if not (same_shapes and all(difference <= TOLERANCE for difference in differences)):
            raise InputError("its outputs differ from PyTorch's")
        return session

    def _file(self, shape: tuple[int, ...]) -> Path:
        if not self.digest:
            digest = hashlib.sha256(repr(self.network).encode())
            for tensor in self.network.state_dict().values():
                digest.update(tensor.numpy().tobytes())
            self.digest = digest.hexdigest()[:32]
        name = '-'.join(map(str, (self.digest, *shape)))
        return user_cache_path('lct_mm') / 'onnx' / f'{name}.onnx'


def _add_to_cache(file: Path, content: bytes) -> None:
    with atomic_write(file) as partial:
        partial.write_bytes(content)
    newest_first = sorted(file.parent.glob('*.onnx'), key=lambda path: -path.stat().st_mtime)
    total = 0
    for path in newest_first:
        total += path.stat().st_size
        if total > CACHE_BYTES and path != file:
            path.unlink()
