"""The base class of BatchNorm, SyncBatchNorm and mmengine's stand-in for that in one process."""

from torch.nn.modules.batchnorm import _BatchNorm

BatchNorm = _BatchNorm
