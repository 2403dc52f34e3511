"""What an exported file says about itself. Each value is JSON."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..common.errors import MALFORMED, InputError, as_input_error
from ..inference.drawing import Colour, make_palette
from ..tasks import TASKS
from ..tasks.base import Task
from .preprocessing import Preprocessing

FORMAT_VERSION = 1
REMEDY = 'Export it again with `lct-mm export`.'


@dataclass(frozen=True)
class Metadata:
    task: Task
    classes: list[str]
    palette: list[Colour]
    preprocessing: Preprocessing
    #: A detector's settings, whether or not the file applies them.
    nms: dict[str, Any] | None = None
    #: For images of more than 8 bits, the values that become black and white.
    pixel_range: Sequence[float] | None = None

    def write(self, model: Any) -> None:
        content = dict(vars(self), task=self.task.name, preprocessing=asdict(self.preprocessing))
        for key, value in dict(content, format_version=FORMAT_VERSION).items():
            model.metadata_props.add(key=key, value=json.dumps(value))


def read_metadata(entries: Mapping[str, str], source: Path) -> Metadata:
    """``entries`` may be a stranger's. They are only ever numbers and names."""
    if 'preprocessing' not in entries:
        raise InputError(f'{source} does not describe its preprocessing. {REMEDY}')
    with as_input_error(MALFORMED, f'The metadata of {source} is damaged', REMEDY):
        if (version := json.loads(entries['format_version'])) > FORMAT_VERSION:
            raise InputError(
                f'{source} has format {version}, and this lct_mm reads up to {FORMAT_VERSION}. '
                'Upgrade lct_mm.'
            )
        task, classes, palette, steps, nms = (
            json.loads(entries[key])
            for key in ('task', 'classes', 'palette', 'preprocessing', 'nms')
        )
        if not classes:
            raise InputError(f'{source} names no classes. Export a trained model.')
        if not (preprocessing := Preprocessing(**steps)).is_valid():
            raise ValueError('unknown preprocessing')
        tasks = {each.name: each for each in TASKS.values()}
        colours = make_palette(len(classes), palette)
        if pixel_range := json.loads(entries.get('pixel_range', 'null')):
            black, white = pixel_range
            pixel_range = float(black), float(white)
        classes = list(map(str, classes))
        return Metadata(tasks[task], classes, colours, preprocessing, nms, pixel_range)
