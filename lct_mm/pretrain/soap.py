"""SOAP (Vyas et al., 2024): Adam in the eigenvectors of each weight's gradient covariances."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..common.devices import bf16_if_native

#: The least size that a step is measured against: for a vector, and for a row of a matrix.
MIN_SCALE = 0.5
#: Plain Adam's steps all push the same way, so they are made this much smaller.
ADAM_FRACTION = 0.2


class Soap(torch.optim.Optimizer):
    """SOAP with steps relative to each tensor's size, which varies widely after a transplant.

    Tensors of one shape are updated as one stack, or a GPU would wait for thousands of calls.

    Args:
        params: The tensors. Those that need a gradient must get one at every step.
        lr: The size of a step, as a fraction of the tensor's root mean square at the start.
        betas: Adam's. The second also averages the covariances.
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
        state, (beta1, beta2) = self.state[weights[0]], group['betas']
        grad = torch.stack([each.grad for each in weights])
        # (tensors, kernel positions, outputs, inputs). All positions share the two bases.
        grad = grad.reshape(*(*grad.shape, 1)[:3], -1).permute(0, 3, 1, 2).contiguous()
        if not state:
            state.update(_initial_state(weights, grad))
        state['step'] += 1
        step, rotated = state['step'], 'left' in state
        mean = state['mean'].lerp_(grad, 1 - beta1)
        if rotated:
            # The first bases would fit the first gradient alone, so they are renewed often.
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
        update.clamp_(-1, 1)  # the second moments lag behind new bases
        if rotated:
            with bf16_if_native(grad.device):
                update = left @ update @ right.mT
        update = (update * state['scale']).permute(0, 2, 3, 1).reshape(-1, *weights[0].shape)
        for weight, own in zip(weights, update, strict=True):
            weight.sub_(own, alpha=group['lr'] / (1 - beta1**step))


def _initial_state(weights: Sequence[Tensor], grad: Tensor) -> dict[str, Any]:
    floor = MIN_SCALE * weights[0][0].numel() ** -0.5
    sizes = torch.stack([each.square().mean().sqrt() for each in weights]).clamp_min(floor)
    is_matrix = grad.shape[3] > 1  # vectors and depth-wise kernels get plain Adam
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
    """One step of power iteration. The second moments follow their eigenvectors' new order."""
    for side, axis in (('left', 2), ('right', 3)):
        basis, covariance = state[side], state[f'{side}_covariance']
        trace = covariance.diagonal(dim1=1, dim2=2).sum(1).clamp_min(1e-30)
        product = covariance @ basis / trace.view(-1, 1, 1) + 1e-8 * basis
        order = (basis * product).sum(1, keepdim=True).argsort(descending=True)
        state[side] = torch.linalg.qr(product.take_along_dim(order, 2)).Q
        state['square'] = state['square'].take_along_dim(order[:, None].movedim(3, axis), axis)
