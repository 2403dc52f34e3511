"""Adds the teacher's feature loss to a classifier while it trains."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from torch import Tensor, nn

from ..common.errors import InputError
from .dataset import TEACHER_FEATURES
from .feature_loss import build_adapter, feature_errors

#: The weight of the feature loss, beside the head's own loss.
FEATURES_WEIGHT = 2.0
ADAPTER_LR = 3e-3
#: The losses of mmpretrain that take class probabilities as their target.
SOFT_TARGET_LOSSES = ('CrossEntropyLoss', 'LabelSmoothLoss')
#: A checkpoint's key for the state of the adapter and its optimiser, which only resuming reads.
CHECKPOINT_KEY = 'teaching'


def count_classes(model: Any) -> int:
    """Return the number of a classifier's classes, or raise if it cannot learn from a teacher."""
    head: Any = getattr(model, 'head', None)
    loss = getattr(head, 'loss_module', nn.Identity())
    uses_sigmoid = any(getattr(part, 'use_sigmoid', False) for part in loss.modules())
    if type(loss).__name__ not in SOFT_TARGET_LOSSES or uses_sigmoid:
        raise InputError(
            "--unlabelled needs a head for one class an image, under softmax's CrossEntropyLoss "
            'or LabelSmoothLoss. Change model.head, or train without the flag.'
        )
    return head.num_classes


class FeatureLossHook(Hook):
    """Makes the vector that the head classifies predict the teacher's, through a linear adapter.

    The adapter is no part of the model, so the model's checkpoints are those of any classifier.
    It has an optimiser of its own, and in a distributed run each process has its own adapter.
    """

    adapter: nn.Module | None = None
    saved_state: dict[str, Any] | None = None

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        """Keep a resumed run's adapter state until the adapter is built."""
        self.saved_state = checkpoint.get(CHECKPOINT_KEY)

    def before_train(self, runner: Any) -> None:
        """Replace the head's loss by one that includes the feature loss."""
        self.head = runner.bare_model.head
        self.classification_loss = self.head.loss
        self.head.loss = self._loss

    def after_train(self, runner: Any) -> None:
        """Give the head its own loss back."""
        del self.head.loss

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        """Add the adapter's state to a checkpoint that can be resumed."""
        if self.adapter and 'optimizer' in checkpoint:
            checkpoint[CHECKPOINT_KEY] = dict(
                adapter=self.adapter.state_dict(), optimizer=self.optimizer.state_dict()
            )

    def _loss(self, features: tuple[Tensor, ...], data_samples: Sequence[Any]) -> dict[str, Tensor]:
        """Return the head's losses and the feature loss. This also trains the adapter one step."""
        losses = self.classification_loss(features, data_samples)
        if not torch.is_grad_enabled() or len(data_samples) < 2:  # the adapter has a BatchNorm
            return losses
        student = self.head.pre_logits(features).float()[:, :, None, None]
        targets = np.stack([sample.get(TEACHER_FEATURES) for sample in data_samples])
        teacher = torch.from_numpy(targets).to(student)
        adapter = self.adapter or self._start_adapter(student, teacher)
        with torch.autocast(student.device.type, enabled=False):
            self.optimizer.zero_grad()
            feature_errors(adapter, student.detach(), teacher).mean().backward()
            if student.isfinite().all():  # in fp16 a step may overflow, and is then skipped
                self.optimizer.step()
            error = feature_errors(adapter, student, teacher).mean()
        return dict(
            loss_classes=losses.pop('loss'), loss_features=FEATURES_WEIGHT * error, **losses
        )

    def _start_adapter(self, student: Tensor, teacher: Tensor) -> nn.Module:
        """Create and keep the adapter and its optimiser, with a resumed run's state if any."""
        with torch.random.fork_rng([]):  # a resumed run must draw the same random numbers
            self.adapter = build_adapter(student.shape[1], teacher.shape[1]).to(student.device)
        self.optimizer = torch.optim.Adam(self.adapter.parameters(), ADAPTER_LR)
        if self.saved_state:
            self.adapter.load_state_dict(self.saved_state['adapter'])
            self.optimizer.load_state_dict(self.saved_state['optimizer'])
        return self.adapter
