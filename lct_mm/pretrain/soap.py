"""SOAP (Vyas et al., 2024): Adam, run in the eigenbasis of each weight's gradient covariances."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..common.devices import bf16_if_native

#: A step is relative to its tensor's size, but to no less than this. It bounds the root mean square
#: of a vector, and the length of a matrix's rows.
MIN_SCALE = 0.5
#: Tensors that get plain Adam take steps of this fraction, because those all push the same way.
ADAM_FRACTION = 0.2


class Soap(torch.optim.Optimizer):
    """SOAP with steps relative to each tensor's size, which varies widely after a transplant.

    Tensors of one shape are updated as one stack, or a GPU would wait for thousands of calls.

    Args:
        params: The tensors. Those that need a gradient must get one at every step.
        lr: The size of a step, as a fraction of the tensor's root mean square at the start.
        betas: Adam's two decay rates. The second also averages the covariances.
        refresh: The number of steps between updates of the eigenvectors.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float,
        betas: tuple[float, float] = (0.9, 0.99),
        refresh: int = 128,
    ) -> None:
        super().__init__(params, dict(lr=lr, betas=betas, refresh=refresh))

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            stacks = defaultdict(list)
            for weight in group['params']:
                if weight.grad is not None:
                    stacks[weight.shape].append(weight)
            for weights in stacks.values():
                self._update(weights, group)

    def _update(self, weights: Sequence[Any], group: dict[str, Any]) -> None:
        """Take one step for tensors of one shape. Their joint state is kept under the first one."""
        state = self.state[weights[0]]
        beta1, beta2 = group['betas']
        grad = torch.stack([weight.grad for weight in weights])
        # The gradients become (tensors, kernel positions, outputs, inputs), where a vector has one
        # input. All the positions share the two bases.
        tensors, outputs = grad.shape[:2]
        inputs = grad.shape[2] if grad.dim() > 2 else 1
        grad = grad.reshape(tensors, outputs, inputs, -1).permute(0, 3, 1, 2).contiguous()
        if not state:
            state.update(_initial_state(weights, grad))
        state['step'] += 1
        step = state['step']
        has_bases = 'left' in state
        mean = state['mean'].lerp_(grad, 1 - beta1)
        if has_bases:
            # The first bases would fit the first gradient alone, so they are also renewed at
            # each power of two.
            if step > 1 and (step.bit_count() == 1 or step % group['refresh'] == 0):
                _refresh_bases(state)
            rows, columns = grad.transpose(1, 2).flatten(2), grad.flatten(1, 2)
            left, right = state['left'][:, None], state['right'][:, None]
            with bf16_if_native(grad.device):
                state['left_covariance'].lerp_((rows @ rows.mT).float(), 1 - beta2)
                state['right_covariance'].lerp_((columns.mT @ columns).float(), 1 - beta2)
                grad, mean = (left.mT @ torch.stack([grad, mean]) @ right).float()
        state['square'].lerp_(grad.square(), 1 - beta2)
        update = mean / (state['square'] / (1 - beta2**step)).sqrt_().add_(1e-12)
        update.clamp_(-1, 1)  # The second moments lag behind new bases, so this can be large.
        if has_bases:
            with bf16_if_native(grad.device):
                update = left @ update @ right.mT
        update = (update * state['scale']).permute(0, 2, 3, 1).reshape(-1, *weights[0].shape)
        for weight, weight_update in zip(weights, update, strict=True):
            weight.sub_(weight_update, alpha=group['lr'] / (1 - beta1**step))


def _initial_state(weights: Sequence[Tensor], grad: Tensor) -> dict[str, Any]:
    """Return the state for a stack of tensors: step scales, zero moments, and identity bases.

    Only matrices get bases and covariances.
    """
    floor = MIN_SCALE * weights[0][0].numel() ** -0.5
    sizes = torch.stack([weight.square().mean().sqrt() for weight in weights]).clamp_min(floor)
    is_matrix = grad.shape[3] > 1  # Vectors and depth-wise kernels get plain Adam.
    state = dict(
        step=0,
        scale=sizes.view(-1, 1, 1, 1) * (1 if is_matrix else ADAM_FRACTION),
        mean=torch.zeros_like(grad),
        square=torch.zeros_like(grad),
    )
    if is_matrix:
        for side, size in zip(('left', 'right'), grad.shape[2:], strict=True):
            state[side] = torch.eye(size, device=grad.device).repeat(len(grad), 1, 1)
            state[f'{side}_covariance'] = grad.new_zeros(len(grad), size, size)
    return state


def _refresh_bases(state: dict[str, Any]) -> None:
    """Move both bases towards their covariances' eigenvectors, by one step of power iteration.

    The eigenvectors are sorted by their eigenvalues, and the second moments are reordered to match.
    """
    for side, axis in (('left', 2), ('right', 3)):
        basis, covariance = state[side], state[f'{side}_covariance']
        trace = covariance.diagonal(dim1=1, dim2=2).sum(1).clamp_min(1e-30)
        product = covariance @ basis / trace.view(-1, 1, 1) + 1e-8 * basis
        order = (basis * product).sum(1, keepdim=True).argsort(descending=True)
        state[side] = torch.linalg.qr(product.take_along_dim(order, 2)).Q
        state['square'] = state['square'].take_along_dim(order[:, None].movedim(3, axis), axis)
