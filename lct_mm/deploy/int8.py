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

#: The operators of layers with weights.
LAYER_OPS = ('Conv', 'Gemm', 'MatMul')
#: The operators between those layers, which are quantised too.
CONNECTING_OPS = ('Sigmoid', 'Mul', 'Add', 'Concat', 'Gather', 'Transpose', 'Reshape')


def quantize(model: Any, images: Iterable[Tensor]) -> Any:
    """Return a copy of an ONNX model with int8 weights and activations.

    The activations' ranges are calibrated on ``images``, each of which is one input batch.
    """
    import onnx
    from onnxruntime import quantization

    samples = [{INPUT: image.numpy()} for image in images]
    model = round_convolutions(model, samples)
    feeds = iter(samples)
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
            op_types_to_quantize=[*LAYER_OPS, *CONNECTING_OPS, 'Relu', 'Clip'],
            nodes_to_exclude=_fp32_nodes(model.graph),
            extra_options=dict(MatMulConstBOnly=True, CalibMovingAverage=True),
        )
        return onnx.load(result)


def _fp32_nodes(graph: Any) -> list[str]:
    """Return the names of the nodes that must not be quantised.

    These are the decoding after the last layers, and each attention's nodes from after its
    q, k and v projections up to and including its two matrix products.
    """
    weights = {tensor.name for tensor in graph.initializer}
    # Walking backwards collects the tensors that lead to a layer with weights, and the tensors
    # that lead to an attention product without passing through such a layer.
    before_layer: set[str] = set()
    before_product: set[str] = set()
    names = []
    for node in reversed(graph.node):
        is_product = node.op_type == 'MatMul' and weights.isdisjoint(node.input)
        is_layer = node.op_type in LAYER_OPS and not is_product
        feeds_layer = is_layer or not before_layer.isdisjoint(node.output)
        feeds_product = is_product or (not is_layer and not before_product.isdisjoint(node.output))
        if feeds_layer:
            before_layer.update(node.input)
        if feeds_product:
            before_product.update(node.input)
        if feeds_product or not feeds_layer:
            names.append(node.name)
    return names
