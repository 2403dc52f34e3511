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

#: The name of an exported model's input.
INPUT = 'image'
#: The name of the head's raw output, which serves only to check the export.
RAW_OUTPUT = 'raw'
#: The name of a dynamic batch axis.
BATCH_AXIS = 'batch'
EXPORT_FAILURE_HINT = 'Its neck or head may have no ONNX form, or none for --dynamic-batch.'
#: The exporter of PyTorch 2.9 needs at least opset 18. The oldest supported PyTorch goes up to 17.
OPSET = 18 if digit_version(torch.__version__) >= (2, 9) else 17


def to_onnx(graph: Graph, image: Tensor, nms: bool = True, dynamic_batch: bool = False) -> Any:
    """Export a graph as an ONNX model, whose last output is still the head's raw output.

    Args:
        graph: The module to export. It is not changed.
        image: An example input, whose shape becomes the model's input shape.
        nms: Whether to append NMS to a detector.
        dynamic_batch: Whether the model takes any batch size.
    """
    if dynamic_batch and OPSET < 18:
        raise InputError('--dynamic-batch needs PyTorch 2.9 or later. Upgrade it.')
    if OPSET < 18 and isinstance(graph, Detector) and _has_in_place_operator(graph.decoder):
        raise InputError(
            'Exporting this detector needs PyTorch 2.9 or later, since older exporters drop the '
            'clipping of its boxes. Upgrade it, or export the checkpoint in another environment.'
        )
    graph = copy.deepcopy(graph)
    gather_attention(graph, image)
    options = dict(dynamic_shapes=({0: BATCH_AXIS},)) if dynamic_batch else {}
    if dynamic_batch and isinstance(graph, Detector):
        # The traced decoder takes one image, so it is exported alone and looped over the batch.
        graph.decodes = False
        maps = {f'map_{n}': torch.zeros(shape) for n, shape in enumerate(graph.map_shapes)}
        model = _export(graph, {INPUT: image}, [*maps, RAW_OUTPUT], **options)
        _append_scan(model, _export(graph.decoder, maps, graph.outputs))
    else:
        model = _export(graph, {INPUT: image}, [*graph.outputs, RAW_OUTPUT], **options)
    if nms and graph.nms:
        append_nms(model, graph.nms, graph.size)
    return model


def _has_in_place_operator(traced: Any) -> bool:
    """Return True if a trace has an operator such as ``aten.clamp_``."""
    return any('_.' in str(node.target) for node in traced.graph.nodes)


def network_to_onnx(network: nn.Module, image: Tensor, output_count: int) -> Any:
    """Export a module that returns ``output_count`` tensors to ONNX, for this image's shape."""
    network = copy.deepcopy(network)
    gather_attention(network, image)
    return _export(network, {INPUT: image}, [f'output_{n}' for n in range(output_count)])


def _export(
    module: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str], **options: Any
) -> Any:
    """Run PyTorch's exporter on a module, and return the ONNX model without debugging notes."""
    import onnx

    options.update(input_names=list(inputs), output_names=list(outputs), opset_version=OPSET)
    with tempfile.TemporaryDirectory() as folder, silence(), torch.no_grad():
        path = str(Path(folder, 'model.onnx'))
        with library_errors('This model cannot be exported', EXPORT_FAILURE_HINT):
            try:
                torch.onnx.export(module.eval(), tuple(inputs.values()), path, **options)
            except RuntimeError as error:
                # The exporter's own message is a page of advice, so its cause is reported instead.
                raise (error.__cause__ or error) from None
        model = onnx.load(path)
    # These fields hold stack traces, which would reveal the user's file paths.
    for node in model.graph.node:
        node.ClearField('doc_string')
        node.ClearField('metadata_props')
    return model


def _append_scan(model: Any, decoder: Any) -> None:
    """Append a Scan node to an ONNX model, which runs the ONNX ``decoder`` on each image.

    The decoder takes all of the model's outputs but the last, and its own outputs replace them.
    """
    from onnx import compose, helper

    inputs = [value.name for value in decoder.graph.input]
    outputs = [value.name for value in decoder.graph.output]
    body = compose.add_prefix_graph(decoder.graph, 'scan_')
    graph = model.graph
    graph.node.append(
        helper.make_node('Scan', inputs, outputs, 'scan', body=body, num_scan_inputs=len(inputs))
    )
    del graph.output[:-1]
    for index, output in enumerate(decoder.graph.output):
        tensor_type = output.type.tensor_type
        shape = [BATCH_AXIS, *(axis.dim_value for axis in tensor_type.shape.dim)]
        batched = helper.make_tensor_value_info(output.name, tensor_type.elem_type, shape)
        graph.output.insert(index, batched)


def without_raw_output(model: Any) -> Any:
    """Return a model from :func:`to_onnx` without its raw output, which is only for checking."""
    from onnx.utils import Extractor

    outputs = [output.name for output in model.graph.output[:-1]]
    return Extractor(model).extract_model([INPUT], outputs)


class OnnxSession:
    """Runs an ONNX model in ONNX Runtime on the CPU, with PyTorch's tensors and thread count.

    Args:
        model: An ONNX model, or its serialised bytes.
        profile_to: Switches profiling on, and is the prefix of the profile's path.
        name: The file that the model came from, for error messages.
    """

    def __init__(self, model: Any, profile_to: Path | None = None, name: str = '') -> None:
        import onnxruntime

        self.name = name
        content = model if isinstance(model, bytes) else model.SerializeToString()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 3  # This logs only errors.
        # Spinning threads would slow down whatever is timed next.
        options.add_session_config_entry('session.force_spinning_stop', '1')
        if profile_to:
            options.enable_profiling = True
            options.profile_file_prefix = str(profile_to)
        with self._as_input_errors():
            self.session = onnxruntime.InferenceSession(content, options, ['CPUExecutionProvider'])

    @property
    def input_shape(self) -> list[Any]:
        return self.session.get_inputs()[0].shape

    @property
    def metadata(self) -> dict[str, str]:
        return self.session.get_modelmeta().custom_metadata_map

    def __call__(self, image: Tensor) -> list[Tensor]:
        with self._as_input_errors():
            return list(map(torch.from_numpy, self.session.run(None, {INPUT: image.numpy()})))

    def _as_input_errors(self) -> AbstractContextManager:
        """Return a context that turns ONNX Runtime's errors into ``InputError``s."""
        remedy = 'Copy or export it again.' if self.name else 'Upgrade it, or use a shipped head.'
        cause = f'ONNX Runtime cannot run {self.name or "this model"}'
        return as_input_error(runtime_errors(), cause, remedy)


def runtime_errors() -> tuple[type[Exception], ...]:
    """Return ONNX Runtime's exception types, which have no common base class of their own."""
    from onnxruntime.capi import onnxruntime_pybind11_state as ort

    return (
        ort.InvalidArgument,
        ort.InvalidGraph,
        ort.InvalidProtobuf,
        ort.Fail,
        ort.NotImplemented,
        ort.RuntimeException,
    )
