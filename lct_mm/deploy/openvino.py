"""Runs an exported graph in OpenVINO, and writes it as OpenVINO's own files."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..common.errors import InputError, as_input_error
from ..common.files import atomic_write
from ..upstream import installed
from . import require_onnx

#: OpenVINO's names for the precisions.
PRECISION_HINTS = {'fp32': 'f32', 'bf16': 'bf16'}


def import_openvino() -> Any:
    """Import and return OpenVINO, with its telemetry switched off.

    OpenVINO reports each import to its maker, unless its telemetry package seems to be missing.
    """
    require_onnx()
    if not installed('openvino'):
        raise InputError('OpenVINO needs its package. Run `pip install openvino`.')
    sys.modules.setdefault('openvino_telemetry', None)  # type: ignore[arg-type]
    return import_module('openvino')


class OpenVINOSession:
    """Runs an ONNX model in OpenVINO on the CPU, with PyTorch's tensors and thread count."""

    def __init__(self, model: Any, precision: str = 'fp32') -> None:
        core = import_openvino().Core()
        settings = dict(
            # Without this hint, OpenVINO uses bf16 wherever the CPU supports it.
            INFERENCE_PRECISION_HINT=PRECISION_HINTS[precision],
            INFERENCE_NUM_THREADS=torch.get_num_threads(),
            ENABLE_CPU_PINNING=False,
        )
        with as_input_error(RuntimeError, 'OpenVINO cannot run this model', 'Export it as .onnx.'):
            self.model = core.read_model(model.SerializeToString())
            self.compiled = core.compile_model(self.model, 'CPU', settings)
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}

    def __call__(self, image: Tensor) -> list[Tensor]:
        return list(map(torch.from_numpy, self.compiled(image.numpy()).to_tuple()))

    def save(self, path: Path) -> None:
        """Write the ``.xml`` file, and its weights as ``.bin`` beside it."""
        for key, value in self.metadata.items():
            self.model.set_rt_info(value, ['lct_mm', key])
        with (
            atomic_write(path) as graph,
            atomic_write(path.with_suffix('.bin')) as weights,
            tempfile.TemporaryDirectory(dir=path.parent) as folder,
        ):
            written = Path(folder, 'model.xml')  # OpenVINO requires this suffix.
            import_openvino().save_model(self.model, written, compress_to_fp16=False)
            written.replace(graph)
            written.with_suffix('.bin').replace(weights)
