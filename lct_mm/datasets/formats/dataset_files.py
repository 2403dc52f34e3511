"""The file that describes a YOLO dataset: Ultralytics' data.yaml, or Darknet's obj.data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from ...errors import as_input_error
from .file_tree import FileTree, read_lines, read_text

#: No description is longer. Darknet's suffix is also that of binary files.
MAX_BYTES = 1 << 20


def descriptions(tree: FileTree) -> list[tuple[Path, dict[str, Any]]]:
    """The outermost descriptions, as plain data with keys in lower case."""
    found = [each for each in _files(tree) if each[1].keys() & {'names', 'train'}]
    found = [each for each in found if not isinstance(each[1].get('train'), dict | int)]
    depth = min((len(path.parts) for path, _ in found), default=0)
    return [each for each in found if len(each[0].parts) == depth]


def _files(tree: FileTree) -> Iterator[tuple[Path, dict[str, Any]]]:
    for path in tree.ending('.yaml', '.yml', '.data'):
        start = path.read_bytes() if path.stat().st_size < MAX_BYTES else b''
        if b'names' not in start.lower().replace(b'\0', b''):  # UTF-16 gets its message
            continue
        if path.suffix.lower() == '.data':
            content: Any = dict(line.partition('=')[::2] for line in read_lines(path))
        else:
            with as_input_error(yaml.YAMLError, f'{path} is not YAML', 'Correct it, or --skip it.'):
                # This loader leaves all as text, so that a class called `no` keeps its name.
                content = yaml.load(read_text(path), yaml.BaseLoader)
        if isinstance(content, dict):
            yield path, {key.strip().lower(): value for key, value in content.items()}
