"""Rounds convolutions' weights, and takes the mean error out of their biases (Nagel et al., 2019).

An input with a large mean turns rounded weights into a constant error, which later layers add up.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

#: The largest magnitude of a weight in ONNX Runtime's reduced range.
LEVELS = 64


def round_convolutions(model: Any, feeds: Sequence[dict[str, np.ndarray]]) -> Any:
    """A copy of an ONNX model whose convolutions lose nothing more by being quantised."""
    from onnx import numpy_helper

    model = copy.deepcopy(model)
    graph = model.graph
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    convs = [
        node
        for node in graph.node
        if node.op_type == 'Conv' and all(name in constants for name in node.input[1:])
    ]
    weights = [constants[node.input[1]] for node in convs]
    rounded = list(map(_round, weights))
    errors = [new - old for new, old in zip(rounded, weights, strict=True)]
    shifts = _mean_outputs(model, convs, errors, feeds)
    for node, weight, shift in zip(convs, rounded, shifts, strict=True):
        bias = (constants[node.input[2]] if len(node.input) > 2 else 0) - shift
        # Under new names, since the exporter shares equal constants among layers.
        node.input[1:] = names = [f'{node.output[0]}_{part}' for part in ('weight', 'bias')]
        graph.initializer.extend(map(numpy_helper.from_array, (weight, bias), names))
    used = {name for node in graph.node for name in node.input}
    replaced = {name for name in constants if name not in used}
    for entry in [each for each in graph.initializer if each.name in replaced]:
        graph.initializer.remove(entry)
    return model


def _round(weight: np.ndarray) -> np.ndarray:
    peak = np.abs(weight).max(axis=tuple(range(1, weight.ndim)), keepdims=True)
    step = np.where(peak > 0, peak / LEVELS, 1).astype(weight.dtype)
    return np.round(weight / step) * step


def _mean_outputs(
    model: Any, convs: Sequence[Any], weights: Sequence[np.ndarray], feeds: Sequence[dict]
) -> list[np.ndarray]:
    """Each channel's mean, if each convolution in turn had these weights and no bias."""
    from onnx import TensorProto, helper, numpy_helper
    from onnxruntime import InferenceSession

    probe, names = copy.deepcopy(model), []
    for node, weight in zip(convs, weights, strict=True):
        twin, name = copy.deepcopy(node), f'{node.output[0]}_probe'
        twin.name, twin.input[1:], twin.output[:] = name, [f'{name}_weight'], [f'{name}_map']
        probe.graph.initializer.append(numpy_helper.from_array(weight, twin.input[1]))
        probe.graph.node.extend([twin, helper.make_node('GlobalAveragePool', twin.output, [name])])
        probe.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
        names.append(name)
    session = InferenceSession(probe.SerializeToString(), providers=['CPUExecutionProvider'])
    runs = [session.run(names, feed) for feed in feeds] if names else []
    return [np.concatenate(means).mean(axis=0).flatten() for means in zip(*runs, strict=True)]
