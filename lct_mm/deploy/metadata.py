"""The metadata of an exported file. Each value is stored as JSON."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..common.errors import MALFORMED_CONTENT_ERRORS, InputError, as_input_error
from ..inference.drawing import Colour, make_palette
from ..tasks import TASKS
from ..tasks.base import Task
from .preprocessing import Preprocessing

FORMAT_VERSION = 1
REMEDY = 'Export it again with `lct-mm export`.'


@dataclass(frozen=True)
class Metadata:
    """What a program needs to prepare an exported file's input and to read its outputs."""

    task: Task
    classes: list[str]
    palette: list[Colour]
    preprocessing: Preprocessing
    #: A detector's NMS settings, whether or not the file itself applies NMS.
    nms: dict[str, Any] | None = None
    #: For images of more than 8 bits, the values that become black and white.
    pixel_range: Sequence[float] | None = None

    def write(self, model: Any) -> None:
        """Add these fields and the format version to an ONNX model's metadata, in place."""
        content = dict(vars(self), task=self.task.name, preprocessing=asdict(self.preprocessing))
        for key, value in dict(content, format_version=FORMAT_VERSION).items():
            model.metadata_props.add(key=key, value=json.dumps(value))


def read_metadata(entries: Mapping[str, str], source: Path) -> Metadata:
    """Parse and check the metadata ``entries`` of the exported file ``source``.

    The file may be untrusted: its entries are read only as JSON numbers and names.
    """
    if 'preprocessing' not in entries:
        raise InputError(f'{source} does not describe its preprocessing. {REMEDY}')
    with as_input_error(MALFORMED_CONTENT_ERRORS, f'The metadata of {source} is damaged', REMEDY):
        if (version := json.loads(entries['format_version'])) > FORMAT_VERSION:
            raise InputError(
                f'{source} has format {version}, and this lct_mm reads up to {FORMAT_VERSION}. '
                'Upgrade lct_mm.'
            )
        task_name, classes, palette, steps, nms = (
            json.loads(entries[key])
            for key in ('task', 'classes', 'palette', 'preprocessing', 'nms')
        )
        if not classes:
            raise InputError(f'{source} names no classes. Export a trained model.')
        preprocessing = Preprocessing(**steps)
        if not preprocessing.is_valid():
            raise ValueError('unknown preprocessing')
        tasks = {task.name: task for task in TASKS.values()}
        colours = make_palette(len(classes), palette)
        if pixel_range := json.loads(entries.get('pixel_range', 'null')):
            black, white = pixel_range
            pixel_range = float(black), float(white)
        classes = list(map(str, classes))
        return Metadata(tasks[task_name], classes, colours, preprocessing, nms, pixel_range)
