"""Multi-head attention inside groups of tokens: the paper's equation 4."""

from torch import Tensor, nn

from .groupings import Grouping
from .kernels import attend, project, project_qkv


class GroupedAttention(nn.Module):
    """Self-attention on an NCHW map, in which a token attends only to the tokens of its group.

    For the tokens X of each group, and each head of width d::

        Q, K, V = X Wq, X Wk, X Wv
        head = softmax(Q Kᵀ / √d) V
        result = concat(heads) Wo

    Args:
        channels: The width of a token.
        num_heads: The number of heads, which must divide ``channels``.
        grouping: Decides which tokens form each group, and puts their results back.
        qkv_bias: Give Q, K and V a bias.
    """

    def __init__(
        self, channels: int, num_heads: int, grouping: Grouping, qkv_bias: bool = False
    ) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.head_width = channels // num_heads
        self.grouping = grouping
        self.qkv = nn.Linear(channels, 3 * channels, bias=qkv_bias)
        self.proj = nn.Linear(channels, channels)
        nn.init.trunc_normal_(self.qkv.weight, std=0.02)
        nn.init.trunc_normal_(self.proj.weight, std=0.02)
        nn.init.zeros_(self.proj.bias)

    def forward(self, x: Tensor) -> Tensor:
        # `groups` is (batch, groups, length, channels), and `padding` is (groups, length).
        groups, padding, put_back = self.grouping(x.permute(0, 2, 3, 1))
        tokens = groups.flatten(0, 1)  # Each group is a sequence of its own.
        if padding is not None:
            padding = padding.repeat(x.shape[0], 1)
        qkv = project_qkv(tokens, self.qkv, self.num_heads, padded=padding is not None)
        heads = attend(qkv, self.head_width, padding)
        result = project(heads.flatten(2), self.proj.weight, self.proj.bias)
        return put_back(result.reshape(groups.shape)).permute(0, 3, 1, 2)
