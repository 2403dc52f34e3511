"""Turns a graph into ONNX, and runs that in ONNX Runtime."""

import copy
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from mmengine.utils import digit_version
from torch import Tensor, nn

from ..common.console import silence
from ..common.errors import InputError, as_input_error, library_errors
from .attention import gather_attention
from .graphs import Detector, Graph
from .nms import append_nms

INPUT, RAW, BATCH = 'image', 'raw', 'batch'
NO_FORM = 'Its neck or head may have no ONNX form, or none for --dynamic-batch.'
#: PyTorch's newer exporter starts at the one, and its oldest that we support ends at the other.
OPSET = 18 if digit_version(torch.__version__) >= (2, 9) else 17


def to_onnx(graph: Graph, image: Tensor, nms: bool = True, dynamic_batch: bool = False) -> Any:
    """The graph as an ONNX model for images of this shape, still with its raw output."""
    if dynamic_batch and OPSET < 18:
        raise InputError('--dynamic-batch needs PyTorch 2.9 or later. Upgrade it.')
    if OPSET < 18 and isinstance(graph, Detector) and _works_in_place(graph.decoder):
        raise InputError(
            'Exporting this detector needs PyTorch 2.9 or later, since older exporters drop the '
            'clipping of its boxes. Upgrade it, or export the checkpoint in another environment.'
        )
    graph = copy.deepcopy(graph)
    gather_attention(graph, image)
    options = dict(dynamic_shapes=({0: BATCH},)) if dynamic_batch else {}
    if dynamic_batch and isinstance(graph, Detector):
        graph.decodes = False
        maps = {f'map_{n}': torch.zeros(shape) for n, shape in enumerate(graph.map_shapes)}
        model = _export(graph, {INPUT: image}, [*maps, RAW], **options)
        _append_scan(model, _export(graph.decoder, maps, graph.outputs))
    else:
        model = _export(graph, {INPUT: image}, [*graph.outputs, RAW], **options)
    if nms and graph.nms:
        append_nms(model, graph.nms, graph.size)
    return model


def _works_in_place(traced: Any) -> bool:
    """Return True if a trace has an operator such as ``aten.clamp_``."""
    return any('_.' in str(node.target) for node in traced.graph.nodes)


def network_to_onnx(network: nn.Module, image: Tensor, output_count: int) -> Any:
    """A module that returns a tuple of tensors, as an ONNX model for images of this shape."""
    network = copy.deepcopy(network)
    gather_attention(network, image)
    return _export(network, {INPUT: image}, [f'output_{n}' for n in range(output_count)])


def _export(
    module: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str], **options: Any
) -> Any:
    import onnx

    options.update(input_names=list(inputs), output_names=list(outputs), opset_version=OPSET)
    with tempfile.TemporaryDirectory() as folder, silence(), torch.no_grad():
        path = str(Path(folder, 'model.onnx'))
        with library_errors('This model cannot be exported', NO_FORM):
            try:
                torch.onnx.export(module.eval(), tuple(inputs.values()), path, **options)
            except RuntimeError as error:  # its own text is a page of advice for model authors
                raise (error.__cause__ or error) from None
        model = onnx.load(path)
    for node in model.graph.node:  # stack traces, with the paths of this machine
        node.ClearField('doc_string')
        node.ClearField('metadata_props')
    return model


def _append_scan(model: Any, step: Any) -> None:
    """Run ``step`` for each image, on the model's outputs but the last, and in their place."""
    from onnx import compose, helper

    inputs, outputs = ([x.name for x in part] for part in (step.graph.input, step.graph.output))
    body, graph = compose.add_prefix_graph(step.graph, 'scan_'), model.graph
    graph.node.append(
        helper.make_node('Scan', inputs, outputs, 'scan', body=body, num_scan_inputs=len(inputs))
    )
    del graph.output[:-1]
    for place, each in enumerate(step.graph.output):
        kind = each.type.tensor_type
        shape = [BATCH, *(axis.dim_value for axis in kind.shape.dim)]
        graph.output.insert(place, helper.make_tensor_value_info(each.name, kind.elem_type, shape))


def without_raw(model: Any) -> Any:
    from onnx.utils import Extractor

    return Extractor(model).extract_model([INPUT], [each.name for each in model.graph.output[:-1]])


class Session:
    """ONNX Runtime on the CPU, with PyTorch's tensors and its number of threads."""

    def __init__(self, model: Any, profile_to: Path | None = None, name: str = '') -> None:
        """``model`` is an ONNX model, or the bytes of the file ``name``."""
        import onnxruntime

        self.name, content = name, model if isinstance(model, bytes) else model.SerializeToString()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        # Spinning threads would slow down whatever is timed next.
        options.add_session_config_entry('session.force_spinning_stop', '1')
        if profile_to:
            options.enable_profiling, options.profile_file_prefix = True, str(profile_to)
        with self._explained():
            self.session = onnxruntime.InferenceSession(content, options, ['CPUExecutionProvider'])

    @property
    def input_shape(self) -> list[Any]:
        return self.session.get_inputs()[0].shape

    @property
    def metadata(self) -> dict[str, str]:
        return self.session.get_modelmeta().custom_metadata_map

    def __call__(self, image: Tensor) -> list[Tensor]:
        with self._explained():
            return list(map(torch.from_numpy, self.session.run(None, {INPUT: image.numpy()})))

    def _explained(self) -> AbstractContextManager:
        remedy = 'Copy or export it again.' if self.name else 'Upgrade it, or use a shipped head.'
        cause = f'ONNX Runtime cannot run {self.name or "this model"}'
        return as_input_error(runtime_errors(), cause, remedy)


def runtime_errors() -> tuple[type[Exception], ...]:
    """ONNX Runtime's errors, which have no base class of their own."""
    from onnxruntime.capi import onnxruntime_pybind11_state as ort

    invalid = ort.InvalidArgument, ort.InvalidGraph, ort.InvalidProtobuf
    return *invalid, ort.Fail, ort.NotImplemented, ort.RuntimeException
