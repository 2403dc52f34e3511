"""A public name for the base class of every BatchNorm.

It also covers SyncBatchNorm, and the class that mmengine replaces that with in a single process.
"""

from torch.nn.modules.batchnorm import _BatchNorm

BatchNorm = _BatchNorm
