"""LcT with focus groups in place of its cross-windows."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from . import arguments
from .layers.focus import FocusGroups, window_weights
from .lct import LcT

#: The arguments of LcT that FocusLcT takes too.
SHARED_ARGUMENTS = [
    name
    for name in inspect.signature(LcT).parameters
    if name not in ('window_sizes', 'attention', 'unknown')
]


class FocusLcT(LcT):
    """LcT with learned focus groups in place of its cross-windows.

    Each block has a weight W for every group and position, which decides which tokens attend to
    each other. FocusLcT also loads an LcT's checkpoint, and its groups then start as cross-windows.
    It has the methods of :class:`LcT`, and the same attributes except ``window_sizes``.

    Args:
        arch: The size, as for :class:`LcT`.
        num_groups: Each stage's number of groups, at every input size and output stride.
        img_size: The input size at which W has one entry for each token, as one side or (height,
            width). Inputs of other sizes work too: W is stretched over them.
        assignment: How W chooses the members: ``'partition'`` or the paper's ``'topk'``. See
            :class:`FocusGroupAttention`.
        start: The initial groups: a ``'random'`` partition, or ``'cross'`` or ``'local'`` windows.
        **shared: The other arguments of :class:`LcT`, except ``window_sizes`` and ``attention``.

    Example:
        >>> backbone = FocusLcT.from_pretrained('lct_tiny', out_indices=(2, 3))
        >>> backbone.out_channels
        (108, 144)
    """

    def __init__(
        self,
        arch: str | Mapping[str, Any] = 'tiny',
        num_groups: Sequence[int] = (49, 16, 4, 1),
        *,
        img_size: int | Sequence[int] = 224,
        assignment: str = 'partition',
        start: str = 'random',
        **shared: Any,
    ) -> None:
        unknown = {name: value for name, value in shared.items() if name not in SHARED_ARGUMENTS}
        known = [*SHARED_ARGUMENTS, *inspect.signature(FocusLcT).parameters]
        arguments.refuse_unknown('FocusLcT', unknown, known)
        super().__init__(arch, **shared)
        self.num_groups = arguments.four_positive('num_groups', num_groups)
        grids = arguments.stage_grids('img_size', img_size)
        for stage, count, grid in zip(self.stages, self.num_groups, grids, strict=False):
            for block in stage.get_submodule('blocks').children():
                block.get_submodule('attn').grouping = FocusGroups(count, grid, assignment, start)
        del self.window_sizes, self.settings['window_sizes']
        self.settings.update(
            attention='focus', num_groups=list(self.num_groups), assignment=assignment
        )
        self._freeze()

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """Load the weights. If they are a plain LcT's, start the focus groups as cross-windows."""
        state.update(window_weights(self, state, prefix, self.plain_windows))
        super()._load_from_state_dict(state, prefix, *rest)
