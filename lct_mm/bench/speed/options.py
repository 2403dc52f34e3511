"""The modes in which a model can be timed."""

#: Each mode, with its description for the command's help.
MODES = {
    'plain': 'fp32, eager, NCHW, BatchNorm not folded, attention by explicit matrix products',
    'eager': 'as in training and testing',
    'deploy': 'with BatchNorm folded and channels last',
    'compiled': 'with torch.compile, and for inference also as in deploy',
    'graphs': 'compiled, with CUDA graphs',
    'onnx': 'exported, in ONNX Runtime on the CPU',
    'int8': 'as onnx, quantised',
    'openvino': 'exported, in OpenVINO on the CPU',
    'openvino-bf16': 'as openvino, in bf16',
    'openvino-int8': 'as openvino, quantised',
}

#: The modes that run an exported model, outside PyTorch.
EXPORTED_MODES = ('onnx', 'int8', 'openvino', 'openvino-bf16', 'openvino-int8')
