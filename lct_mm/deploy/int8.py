"""Static int8 quantisation, by ONNX Runtime."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from torch import Tensor

from ..common.console import silence
from .bias_correction import round_convolutions
from .runtime import INPUT

LAYERS = ('Conv', 'Gemm', 'MatMul')
BETWEEN_LAYERS = ('Sigmoid', 'Mul', 'Add', 'Concat', 'Gather', 'Transpose', 'Reshape')


def quantize(model: Any, images: Iterable[Tensor]) -> Any:
    """The model with int8 weights and activations, whose ranges are measured on ``images``."""
    import onnx
    from onnxruntime import quantization

    samples = [{INPUT: image.numpy()} for image in images]
    model, feeds = round_convolutions(model, samples), iter(samples)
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
    """The decoding behind the last layers, and attention from its projections to its products."""
    weights = {each.name for each in graph.initializer}
    in_network: set[str] = set()
    in_attention: set[str] = set()
    exact = []
    for node in reversed(graph.node):
        is_product = node.op_type == 'MatMul' and weights.isdisjoint(node.input)
        is_layer = node.op_type in LAYERS and not is_product
        feeds_layer = is_layer or not in_network.isdisjoint(node.output)
        feeds_product = is_product or not (is_layer or in_attention.isdisjoint(node.output))
        if feeds_layer:
            in_network.update(node.input)
        if feeds_product:
            in_attention.update(node.input)
        if feeds_product or not feeds_layer:
            exact.append(node.name)
    return exact
