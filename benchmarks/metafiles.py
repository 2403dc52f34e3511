"""Recounts every shipped config's size, and rewrites configs/metafile_*.yml. Run it in a clone."""

from collections import defaultdict
from pathlib import Path

import yaml

from lct_mm.bench.speed.candidates import resolve_candidate
from lct_mm.bench.speed.measure import macs
from lct_mm.configuration.shipped import shipped_configs, shipped_folder

HEADER = """\
# Written by benchmarks/metafiles.py. FLOPs are the multiply-accumulates of one test image.
# There are no results or weights, since we have trained none of these on the full datasets.
"""
TASKS = {
    'mmpretrain': 'Image Classification',
    'mmdet': 'Object Detection',
    'mmseg': 'Semantic Segmentation',
}


def entry(name: str, path: Path) -> tuple[str, dict]:
    candidate = resolve_candidate(name)
    model, library = candidate.model.build(), candidate.model.cfg.default_scope
    height, width = size = candidate.own_size(model)
    metadata = {
        'Task': TASKS[library],
        'Architecture': [type(model.backbone).__name__],
        'Input Size': f'{height}x{width}',
        'Parameters': sum(each.numel() for each in model.parameters()),
        'FLOPs': macs(model, size),
    }
    config = path.relative_to(shipped_folder()).as_posix()
    return library, {'Name': name, 'Config': config, 'Metadata': metadata}


def main() -> None:
    models = defaultdict(list)
    for name, path in shipped_configs().items():
        library, model = entry(name, path)
        models[library].append(model)
    for library, entries in models.items():
        text = yaml.safe_dump({'Models': entries}, sort_keys=False, default_flow_style=None)
        (shipped_folder() / f'configs/metafile_{library}.yml').write_text(HEADER + text)


if __name__ == '__main__':
    main()
