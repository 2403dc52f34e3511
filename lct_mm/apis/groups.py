"""Draws a trained model's focus groups."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..common.files import check_output_path
from ..inference.group_maps import GroupMap, draw_group_maps, group_maps
from ..inference.loading import ModelSource, open_model


def draw_groups(
    model: ModelSource,
    out: str | Path,
    *,
    size: tuple[int, int] | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> list[GroupMap]:
    """Draw the focus groups of each layer of a model into one picture, and return their maps.

    Args:
        model: A FocusLcT or FocusSwin model's work directory, checkpoint, or config and checkpoint.
        out: The ``.png``, ``.pdf`` or ``.svg`` file to write.
        size: The input's height and width. By default, each layer is drawn on its own grid.
        cfg_options: Config settings to override, by their dotted paths.
        overwrite: Replace ``out`` if it exists.
    """
    out = check_output_path(Path(out), ('.png', '.pdf', '.svg'), overwrite)
    maps = group_maps(open_model(model, cfg_options=cfg_options), size)
    draw_group_maps(maps, out)
    return maps
