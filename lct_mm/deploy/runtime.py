"""Turns a graph into ONNX, and runs that in ONNX Runtime."""

import copy
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from mmengine.utils import digit_version
from torch import Tensor

from ..console import silence
from ..errors import as_input_error, library_errors
from .attention import gather_attention
from .graphs import Graph

INPUT, RAW = 'image', 'raw'
#: PyTorch's newer exporter starts at the one, and its oldest that we support ends at the other.
OPSET = 18 if digit_version(torch.__version__) >= (2, 9) else 17


def to_onnx(graph: Graph, image: Tensor) -> Any:
    """The graph as an ONNX model of fixed shapes, still with its raw output."""
    import onnx

    graph = copy.deepcopy(graph)
    gather_attention(graph, image)
    unsupported = library_errors(
        'This model cannot be exported', 'Its neck or head may have no ONNX form.'
    )
    with tempfile.TemporaryDirectory() as folder, unsupported, silence(), torch.no_grad():
        path = str(Path(folder, 'model.onnx'))
        names = dict(input_names=[INPUT], output_names=[*graph.outputs, RAW])
        torch.onnx.export(graph.eval(), (image,), path, opset_version=OPSET, **names)  # type: ignore[arg-type]
        model = onnx.load(path)
    for node in model.graph.node:  # stack traces, with the paths of this machine
        node.ClearField('doc_string')
        node.ClearField('metadata_props')
    return model


def without_raw(model: Any) -> Any:
    from onnx.utils import Extractor

    return Extractor(model).extract_model([INPUT], [each.name for each in model.graph.output[:-1]])


class Session:
    """ONNX Runtime on the CPU, with PyTorch's tensors and its number of threads."""

    def __init__(self, model: Any, profile_to: Path | None = None) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        # Spinning threads would slow down whatever is timed next.
        options.add_session_config_entry('session.force_spinning_stop', '1')
        if profile_to:
            options.enable_profiling, options.profile_file_prefix = True, str(profile_to)
        with _explained():
            self.session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ['CPUExecutionProvider']
            )

    def __call__(self, image: Tensor) -> list[Tensor]:
        with _explained():
            return list(map(torch.from_numpy, self.session.run(None, {INPUT: image.numpy()})))


def runtime_errors() -> tuple[type[Exception], ...]:
    """ONNX Runtime's errors, which have no base class of their own."""
    from onnxruntime.capi import onnxruntime_pybind11_state as ort

    return ort.Fail, ort.InvalidArgument, ort.InvalidGraph, ort.NotImplemented, ort.RuntimeException


def _explained() -> AbstractContextManager:
    cause, remedy = 'ONNX Runtime cannot run this model', 'Upgrade it, or use a shipped head.'
    return as_input_error(runtime_errors(), cause, remedy)
