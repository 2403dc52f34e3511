"""The sizes of LcT: the paper's Table 1 and section 3.3."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from ..common.errors import InputError
from . import arguments


@dataclass(frozen=True)
class Arch:
    """The widths and depths of one size of LcT.

    Attributes:
        stem_channels: The output channels of the stem's four convolutions.
        channels: The channels of each of the four stages.
        depths: The number of blocks in each stage.
        num_heads: The number of attention heads in each stage.
        downsample_ratio: The expansion ratio of the inverted residual block between two stages.
    """

    stem_channels: tuple[int, ...]
    channels: tuple[int, ...]
    depths: tuple[int, ...]
    num_heads: tuple[int, ...]
    downsample_ratio: int

    def __post_init__(self) -> None:
        for name in ('stem_channels', 'channels', 'depths', 'num_heads'):
            arguments.four_positive(f'arch.{name}', getattr(self, name))
        arguments.positive('arch.downsample_ratio', self.downsample_ratio)
        if self.stem_channels[-1] != self.channels[0]:
            raise InputError(
                f'The stem feeds the first stage, so arch.stem_channels must end in '
                f'{self.channels[0]}, not {self.stem_channels[-1]}.'
            )
        if any(width % heads for width, heads in zip(self.channels, self.num_heads, strict=True)):
            raise InputError(
                f'arch.num_heads {self.num_heads} must divide arch.channels {self.channels}.'
            )


ARCHS = {
    'tiny': Arch((16, 24, 36, 36), (36, 72, 108, 144), (2, 2, 4, 2), (3, 6, 9, 12), 2),
    'small': Arch((16, 32, 48, 48), (48, 96, 144, 192), (2, 2, 4, 2), (2, 4, 6, 8), 3),
    # The heads are as Table 1 prints them, though (4, 6, 8, 10) may be what was meant.
    'base': Arch((16, 32, 64, 96), (96, 144, 192, 240), (2, 2, 6, 2), (4, 8, 6, 10), 4),
}


def resolve_arch(arch: str | Mapping[str, Any]) -> Arch:
    """Return the ``Arch`` for a size's name, or for a dict with exactly its fields."""
    keys = [field.name for field in fields(Arch)]
    if isinstance(arch, str) and arch.lower() in ARCHS:
        return ARCHS[arch.lower()]
    if isinstance(arch, Mapping) and set(arch) == set(keys):
        values: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in arch.items()
        }
        return Arch(**values)
    raise InputError(
        f'arch must be {", ".join(map(repr, ARCHS))} or a dict of {", ".join(keys)}, not {arch!r}.'
    )
