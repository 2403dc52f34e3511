"""SOAP (Vyas et al., 2024): Adam in the eigenvectors of each weight's gradient covariances."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from .precision import half_precision

#: The least size that a step is measured against: for a vector, and for a row of a matrix.
MIN_SCALE = 0.5
#: Plain Adam's steps all push the same way, so they are made this much smaller.
ADAM_FRACTION = 0.2


class Soap(torch.optim.Optimizer):
    """SOAP with steps relative to each tensor's size, which varies widely after a transplant.

    Args:
        params: As for any optimiser.
        lr: The size of a step, as a fraction of the tensor's root mean square at the start.
        betas: Adam's. The second also averages the covariances.
        refresh: The number of steps between updates of the eigenvectors.
    """

    def __init__(
        self,
        params: Iterable,
        lr: float,
        betas: tuple[float, float] = (0.9, 0.99),
        refresh: int = 40,
    ) -> None:
        super().__init__(params, dict(lr=lr, betas=betas, refresh=refresh))

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group['params']:
                if weight.grad is not None:
                    self._update(weight, weight.grad, group)

    def _update(self, weight: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state, (beta1, beta2) = self.state[weight], group['betas']
        # (kernel positions, outputs, inputs). All positions share the two bases.
        grad = grad.reshape(*(*grad.shape, 1)[:2], -1).permute(2, 0, 1).contiguous()
        if not state:
            state.update(_initial_state(weight, grad))
        state['step'] += 1
        step, rotated = state['step'], 'left' in state
        state['mean'].lerp_(grad, 1 - beta1)
        mean = state['mean']
        if rotated:
            # The first bases would fit the first gradient alone, so they are renewed often.
            if step in (2, 4, 8, 16) or step % group['refresh'] == 0:
                _refresh_bases(state)
            rows, columns = grad.transpose(0, 1).flatten(1), grad.flatten(0, 1)
            with half_precision(grad.device):
                state['left_covariance'].lerp_((rows @ rows.T).float(), 1 - beta2)
                state['right_covariance'].lerp_((columns.T @ columns).float(), 1 - beta2)
                grad, mean = ((state['left'].T @ g @ state['right']).float() for g in (grad, mean))
        state['square'].lerp_(grad.square(), 1 - beta2)
        update = mean / (state['square'] / (1 - beta2**step)).sqrt_().add_(1e-12)
        update.clamp_(-1, 1)  # the second moments lag behind new bases
        if rotated:
            with half_precision(grad.device):
                update = state['left'] @ update @ state['right'].T
        size = group['lr'] * state['scale'] / (1 - beta1**step)
        weight.sub_(update.permute(1, 2, 0).reshape(weight.shape), alpha=size)


def _initial_state(weight: Tensor, grad: Tensor) -> dict[str, Any]:
    floor = MIN_SCALE * weight[0].numel() ** -0.5
    is_matrix = grad.shape[2] > 1  # vectors and depth-wise kernels get plain Adam
    state = dict(
        step=0,
        scale=max(weight.square().mean().sqrt().item(), floor)
        * (1 if is_matrix else ADAM_FRACTION),
        mean=torch.zeros_like(grad),
        square=torch.zeros_like(grad),
    )
    if is_matrix:
        for side, size in zip(('left', 'right'), grad.shape[1:], strict=True):
            state[side] = torch.eye(size, device=grad.device)
            state[f'{side}_covariance'] = grad.new_zeros(size, size)
    return state


def _refresh_bases(state: dict[str, Any]) -> None:
    """One step of power iteration. The second moments follow their eigenvectors' new order."""
    for axis, side in enumerate(('left', 'right'), start=1):
        basis, covariance = state[side], state[f'{side}_covariance']
        product = covariance @ basis / covariance.trace().clamp_min(1e-30) + 1e-8 * basis
        order = (basis * product).sum(0).argsort(descending=True)
        state[side] = torch.linalg.qr(product[:, order]).Q
        state['square'] = state['square'].index_select(axis, order)
