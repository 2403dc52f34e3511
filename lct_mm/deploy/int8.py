"""Static int8 quantisation, by ONNX Runtime."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from torch import Tensor

from ..console import silence
from .runtime import INPUT

#: Softmax and attention's own products stay in fp32, where they are both faster and better.
LAYERS = ('Conv', 'Gemm', 'MatMul')
BETWEEN_LAYERS = ('Sigmoid', 'Mul', 'Add', 'Concat', 'Gather', 'Transpose', 'Reshape')


def quantize(model: Any, images: Iterable[Tensor]) -> Any:
    """The model with int8 weights and activations, whose ranges are measured on ``images``."""
    import onnx
    from onnxruntime import quantization

    feeds = ({INPUT: image.numpy()} for image in images)
    with tempfile.TemporaryDirectory() as folder, silence():
        source, result = Path(folder, 'fp32.onnx'), Path(folder, 'int8.onnx')
        onnx.save(model, source)
        quantization.quantize_static(
            source,
            result,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            # Without VNNI, x86 processors overflow on weights of the full 8 bits.
            reduce_range=True,
            op_types_to_quantize=[*LAYERS, *BETWEEN_LAYERS, 'Relu', 'Clip'],
            nodes_to_exclude=_kept_exact(model.graph),
            extra_options=dict(MatMulConstBOnly=True, CalibMovingAverage=True),
        )
        return onnx.load(result)


def _kept_exact(graph: Any) -> list[str]:
    """The decoding behind the last layers, and the padding mask, which would swamp any range."""
    masked = {node.input[0] for node in graph.node if node.op_type == 'Softmax'}
    needed: set[str] = set()
    exact = []
    for node in reversed(graph.node):
        in_network = node.op_type in LAYERS or not needed.isdisjoint(node.output)
        if in_network:
            needed.update(node.input)
        if not in_network or (node.op_type == 'Add' and node.output[0] in masked):
            exact.append(node.name)
    return exact
