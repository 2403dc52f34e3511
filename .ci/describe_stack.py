"""Prints the versions of the stack, a digest of mmcv's files, and the result of a compiled op."""

import hashlib
import re
from importlib.metadata import distributions
from pathlib import Path

import mmcv
import torch
from mmcv.ops import box_iou_rotated

packages = sorted(f'{package.name} {package.version}' for package in distributions())
print(*(line for line in packages if re.match('torch|numpy|mm|opencv', line)), sep='\n')

files = sorted(Path(mmcv.__file__).parent.rglob('*.py'))
print(hashlib.sha256(b''.join(file.read_bytes() for file in files)).hexdigest())

boxes = torch.tensor([[0.0, 0, 2, 2, 0], [1, 0, 2, 2, 0]])
print(box_iou_rotated(boxes, boxes))  # our stand-in for the compiled ops lacks this one
