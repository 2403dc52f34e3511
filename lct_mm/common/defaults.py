"""Defaults and names that the commands' help, the configs and the Python API share."""

#: Detections that score no more than this are neither drawn nor written.
DEFAULT_SCORE_THR = 0.3


#: The name of each precision's dtype in PyTorch.
PRECISIONS = {'fp32': 'float32', 'fp16': 'float16', 'bf16': 'bfloat16'}
#: The runtimes that can run a trained model's network.
RUNTIMES = ('pytorch', 'onnx')
#: The smallest side of a tile, in pixels.
MIN_TILE = 32
#: The formats in which `predict` can write detections as a dataset.
LABEL_FORMATS = ('coco', 'yolo')

#: As the ``imdecode_backend`` of ``LoadImageFromFile``, this name selects our image decoder.
IMAGE_BACKEND = 'lct_mm'

#: The frozen model whose features `train --unlabelled` and `pretrain` learn: DINOv2-S, in timm.
DEFAULT_TEACHER = 'vit_small_patch14_dinov2.lvd142m'
