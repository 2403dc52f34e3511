"""Rounds convolutions' weights, and takes the mean error out of their biases (Nagel et al., 2019).

An input with a large mean turns rounded weights into a constant error, which later layers add up.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

#: The largest magnitude of a weight in ONNX Runtime's reduced range.
MAX_QUANTIZED_WEIGHT = 64


def round_convolutions(model: Any, feeds: Sequence[dict[str, np.ndarray]]) -> Any:
    """Return a copy of an ONNX model whose convolutions' weights are already on the int8 grid.

    Each bias is corrected by the mean output error that the rounding causes on ``feeds``, the
    calibration inputs. Quantising these weights later adds no more error.
    """
    from onnx import numpy_helper

    model = copy.deepcopy(model)
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    convs = [
        node
        for node in graph.node
        if node.op_type == 'Conv' and all(name in constants for name in node.input[1:])
    ]
    weights = [constants[node.input[1]] for node in convs]
    rounded = list(map(_round_weight, weights))
    errors = [new - old for new, old in zip(rounded, weights, strict=True)]
    shifts = _mean_outputs(model, convs, errors, feeds)
    for node, weight, shift in zip(convs, rounded, shifts, strict=True):
        bias = (constants[node.input[2]] if len(node.input) > 2 else 0) - shift
        # The tensors get new names, because the exporter shares equal constants among layers.
        weight_name, bias_name = f'{node.output[0]}_weight', f'{node.output[0]}_bias'
        node.input[1:] = [weight_name, bias_name]
        graph.initializer.append(numpy_helper.from_array(weight, weight_name))
        graph.initializer.append(numpy_helper.from_array(bias, bias_name))
    used = {name for node in graph.node for name in node.input}
    replaced = {name for name in constants if name not in used}
    for tensor in [tensor for tensor in graph.initializer if tensor.name in replaced]:
        graph.initializer.remove(tensor)
    return model


def _round_weight(weight: np.ndarray) -> np.ndarray:
    """Return a weight rounded to its int8 values, with one scale for each output channel."""
    peak = np.abs(weight).max(axis=tuple(range(1, weight.ndim)), keepdims=True)
    step = np.where(peak > 0, peak / MAX_QUANTIZED_WEIGHT, 1).astype(weight.dtype)
    return np.round(weight / step) * step


def _mean_outputs(
    model: Any, convs: Sequence[Any], weights: Sequence[np.ndarray], feeds: Sequence[dict]
) -> list[np.ndarray]:
    """Return each convolution's mean output by channel, if it had the given weight and no bias.

    Each convolution is measured on the inputs that the unchanged model gives it for ``feeds``.
    """
    from onnx import TensorProto, helper, numpy_helper
    from onnxruntime import InferenceSession

    probe = copy.deepcopy(model)
    names = []
    for node, weight in zip(convs, weights, strict=True):
        name = f'{node.output[0]}_probe'
        probe_conv = copy.deepcopy(node)
        probe_conv.name = name
        probe_conv.input[1:] = [f'{name}_weight']
        probe_conv.output[:] = [f'{name}_map']
        probe.graph.initializer.append(numpy_helper.from_array(weight, probe_conv.input[1]))
        pool = helper.make_node('GlobalAveragePool', probe_conv.output, [name])
        probe.graph.node.extend([probe_conv, pool])
        probe.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
        names.append(name)
    session = InferenceSession(probe.SerializeToString(), providers=['CPUExecutionProvider'])
    runs = [session.run(names, feed) for feed in feeds] if names else []
    return [np.concatenate(means).mean(axis=0).flatten() for means in zip(*runs, strict=True)]
