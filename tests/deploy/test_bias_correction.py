import numpy as np
import pytest
import torch

from lct_mm.deploy.int8 import quantize
from lct_mm.deploy.runtime import INPUT

onnx, onnxruntime = pytest.importorskip('onnx'), pytest.importorskip('onnxruntime')


def test_an_input_with_a_large_mean_leaves_no_constant_error():
    weight, images = torch.randn(16, 256, 1, 1), torch.rand(8, 1, 256, 16, 16) + 2
    weight -= weight.mean(1, keepdim=True)  # so that the output's range stays narrow
    helper, values = onnx.helper, onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        [helper.make_node('Conv', [INPUT, 'weight'], ['out'], name='conv')],
        'one layer',
        [helper.make_tensor_value_info(INPUT, values, images.shape[1:])],
        [helper.make_tensor_value_info('out', values, (1, 16, 16, 16))],
        [onnx.numpy_helper.from_array(weight.numpy(), 'weight')],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid('', 18)], ir_version=9)
    session = onnxruntime.InferenceSession(quantize(model, images).SerializeToString())
    (out,) = session.run(None, {INPUT: images[0].numpy()})
    error = out - torch.conv2d(images[0], weight).numpy()
    assert np.abs(error.mean((0, 2, 3))).max() < 0.05
