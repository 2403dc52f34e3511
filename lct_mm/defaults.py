"""Defaults that both the commands' help and the Python API state."""

#: Detections that score no more than this are neither drawn nor written.
DEFAULT_SCORE_THR = 0.3


#: Each precision's type in PyTorch.
PRECISIONS = {'fp32': 'float32', 'fp16': 'float16', 'bf16': 'bfloat16'}
