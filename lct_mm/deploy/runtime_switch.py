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
from .runtime import OnnxSession, network_to_onnx

#: Converting a model saves time in a job with about this many input pixels: 500 images of 320×320.
PIXELS_TO_CONVERT = 50_000_000
#: Opening a cached conversion saves time in a job with about this many input pixels.
PIXELS_TO_OPEN = 4_000_000
#: An input shape's share of a job is estimated only after this many inputs of that shape.
MIN_SHAPE_COUNT = 4
#: The cache keeps the most recently used conversions, up to this many bytes.
CACHE_BYTES = 10**9

#: The key, in a converted model's metadata, of how the network nests its outputs.
NESTING_KEY = 'nesting'


class _FlatNetwork(nn.Module):
    """A network whose outputs are one flat tuple, as an ONNX model's are."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        layout = getattr(getattr(network.model, 'backbone', None), 'output_format', None)
        #: Whether maps are returned as (batch, height, width, channels), which decodes faster.
        self.channels_last = layout == torch.channels_last

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = flatten(self.network(inputs))
        return tuple(self._permuted(output, 0, 2, 3, 1) for output in outputs)

    def restore_layout(self, output: Tensor) -> Tensor:
        """Return a view of one output with the axis order that the original network gives."""
        return self._permuted(output, 0, 3, 1, 2)

    def _permuted(self, output: Tensor, *order: int) -> Tensor:
        """Permute a 4-D output if the layout is channels-last. Return any other as it is."""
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
    """Moves a back end's network to ONNX Runtime, for each input size where that saves time.

    Args:
        backend: A back end on the CPU, in fp32. Its model is changed in place.
        expected_images: How many images the job has. If that is not known, the first input size
            is converted at once, and any other size once it has occurred often enough.
        notify: Called with a message before a conversion, which takes some seconds.
    """

    def __init__(
        self,
        backend: TorchBackend,
        expected_images: int | None = None,
        notify: Callable[[str], object] = lambda _: None,
    ) -> None:
        self.expected_images = expected_images
        self.notify = notify
        self.network = Network(backend.model, 'predict')
        self.flat = _FlatNetwork(self.network)
        #: The session of each input shape that has been converted, or None where that failed.
        self.sessions: dict[tuple[int, ...], OnnxSession | None] = {}
        #: The number of inputs so far, by shape.
        self.seen: Counter[tuple[int, ...]] = Counter()
        #: The hash of the network's structure and weights, computed on first use.
        self.digest = ''
        self.lock = Lock()
        self.network.route(self._run)

    def __deepcopy__(self, memo: dict) -> 'OnnxRuntimeSwitch':
        """Return this object itself, so that the exporter's copy of the model copies no session."""
        return self

    def _run(self, inputs: Tensor) -> Any:
        """Return the network's outputs, from ONNX Runtime if this input shape is converted."""
        with self.lock:
            session = self._choose_session(inputs)
        if session is None:
            return self.network(inputs)
        by_image = [session(image) for image in inputs.contiguous().split(1)]
        maps = by_image[0] if len(inputs) == 1 else map(torch.cat, zip(*by_image, strict=True))
        nesting = json.loads(session.metadata[NESTING_KEY])
        return nest(nesting, map(self.flat.restore_layout, maps))

    def _choose_session(self, inputs: Tensor) -> OnnxSession | None:
        """Count a batch, and return the session for its shape, or None if PyTorch should run it.

        A new shape is converted if enough such inputs are expected, unless a conversion has failed.
        """
        shape = tuple(inputs.shape[1:])
        self.seen[shape] += len(inputs)
        has_failed = None in self.sessions.values()
        if shape in self.sessions or has_failed:
            return self.sessions.get(shape)
        pixels = self._expected_count(shape) * shape[1] * shape[2]
        is_worth_converting = pixels >= PIXELS_TO_CONVERT
        if is_worth_converting or (pixels >= PIXELS_TO_OPEN and self._cache_file(shape).exists()):
            self.sessions[shape] = self._open_or_convert(inputs[:1].contiguous())
        return self.sessions.get(shape)

    def _expected_count(self, shape: tuple[int, ...]) -> float:
        """Return how many more inputs of this shape the job is likely to have."""
        if self.expected_images is None:
            return self.seen[shape] if self.sessions else float('inf')
        if self.seen[shape] < MIN_SHAPE_COUNT:
            return 0
        left = self.expected_images - self.seen.total()
        # Tiles make more inputs than images, and then the count so far is the better guide.
        return left * self.seen[shape] / self.seen.total() if left >= 0 else self.seen[shape]

    def _open_or_convert(self, image: Tensor) -> OnnxSession | None:
        """Return a session for this image's shape, from the cache or from a new conversion.

        If the conversion fails, this logs a warning and returns None.
        """
        file = self._cache_file(tuple(image.shape[1:]))
        # If the cached file is missing, damaged or outdated, the model is converted again.
        with suppress(OSError, InputError):
            session = self._checked_session(file.read_bytes(), image)
            file.touch()
            return session
        height, width = image.shape[2:]
        size = f'{height}×{width}'
        self.notify(f'Converting the model for ONNX Runtime at {size}. This is done once.')
        try:
            content = self._convert(image)
            session = self._checked_session(content, image)
        except CONFIG_ERRORS as error:
            message = f'PyTorch runs this model, since it cannot be converted ({summarize(error)}).'
            with console.quiet():
                print_log(message, 'current', logging.WARNING)
            return None
        # If the cache cannot be written, the next job simply converts again.
        with suppress(OSError, InputError):
            _add_to_cache(file, content)
        return session

    def _convert(self, image: Tensor) -> bytes:
        """Return the network as a serialised ONNX model that records how its outputs nest."""
        outputs = self.network(image)
        converted = network_to_onnx(self.flat, image, len(flatten(outputs)))
        # Only the nesting matters, so each tensor is written as 0.
        nesting = json.dumps(outputs, default=lambda _: 0)
        converted.metadata_props.add(key=NESTING_KEY, value=nesting)
        return converted.SerializeToString()

    def _checked_session(self, content: bytes, image: Tensor) -> OnnxSession:
        """Open a serialised model. Raise an ``InputError`` if it disagrees with PyTorch."""
        session = OnnxSession(content)
        actual, expected = session(image), self.flat(image)
        same_shapes = [x.shape for x in actual] == [x.shape for x in expected]
        differences = map(raw_difference, actual, expected)
        if not (same_shapes and all(difference <= TOLERANCE for difference in differences)):
            raise InputError("its outputs differ from PyTorch's")
        return session

    def _cache_file(self, shape: tuple[int, ...]) -> Path:
        """Return the cache's path for this network and a (channels, height, width) input."""
        if not self.digest:
            digest = hashlib.sha256(repr(self.network).encode())
            for tensor in self.network.state_dict().values():
                digest.update(tensor.numpy().tobytes())
            self.digest = digest.hexdigest()[:32]
        name = '-'.join(map(str, (self.digest, *shape)))
        return user_cache_path('lct_mm') / 'onnx' / f'{name}.onnx'


def _add_to_cache(file: Path, content: bytes) -> None:
    """Write a converted model, and delete the least recently used ones beyond ``CACHE_BYTES``."""
    with atomic_write(file) as partial:
        partial.write_bytes(content)
    newest_first = sorted(file.parent.glob('*.onnx'), key=lambda path: -path.stat().st_mtime)
    total = 0
    for path in newest_first:
        total += path.stat().st_size
        if total > CACHE_BYTES and path != file:
            path.unlink()
