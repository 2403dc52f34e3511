"""The modes and precisions in which a model can be timed."""

MODES = {
    'plain': 'fp32, eager, NCHW, unfolded, with attention by explicit matrix products',
    'eager': 'as it trains and tests',
    'deploy': 'folded, with channels last',
    'compiled': 'with torch.compile, after deploy unless it trains',
    'graphs': 'compiled, under CUDA graphs',
    'onnx': 'exported, in ONNX Runtime on the CPU',
    'int8': 'the same, quantised',
    'openvino': 'exported, in OpenVINO on the CPU',
    'openvino-bf16': 'the same, in bf16',
    'openvino-int8': 'the same, quantised',
}


EXPORTED = ('onnx', 'int8', 'openvino', 'openvino-bf16', 'openvino-int8')
