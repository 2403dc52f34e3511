"""Adapts and exports one config of each of mmdet's families of one-stage detectors.

    python benchmarks/export_sweep.py PHOTO...

The weights are random, with BatchNorm statistics from the photos. A family passes if the file
gives PyTorch's boxes on them. Give 4:3 photos: the file's input has that one shape.
"""

import argparse
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import nn

import lct_mm
from lct_mm import InputError, Result
from lct_mm.common.console import silence
from lct_mm.configuration.reading import read_config
from lct_mm.configuration.shipped import library_configs
from lct_mm.inference.loading import TrainedModel, open_model
from lct_mm.inference.pipeline import ImagePipeline

#: Two boxes are equal within so many of the photo's pixels, and this much of a score.
PIXELS, SCORE = 0.1, 1e-4
#: Near ties in random scores may swap a few boxes at the cut.
MIN_EQUAL = 0.97
OTHER_PARTS = {'roi_head', 'mask_head', 'panoptic_head', 'decoder', 'language_model'}


def one_stage_configs(match: str) -> Iterator[str]:
    """Of each family, the one with the shortest name, which is the plainest."""
    root = library_configs()['mmdet']
    for family in sorted(each for each in root.iterdir() if re.search(match, each.name)):
        for path in sorted(family.glob('*.py'), key=lambda each: (len(each.name), each.name)):
            with suppress(InputError):
                model = read_config(source := f'mmdet::{family.name}/{path.name}').model
                if 'bbox_head' in model and not OTHER_PARTS & model.keys():
                    yield source
                    break


def write_checkpoint(opened: TrainedModel, photos: list[Path], out: Path) -> None:
    torch.manual_seed(0)
    model, pipeline = opened.build(), ImagePipeline(opened.cfg)
    batches = [
        model.data_preprocessor(pipeline(pipeline.reader.read(each)))['inputs'] for each in photos
    ]
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d) or 'BatchNorm' in type(module).__name__:
            module.train().momentum = 1
    with torch.no_grad():
        model(torch.cat(batches))
    classes = [str(label) for label in range(model.bbox_head.num_classes)]
    torch.save(
        dict(state_dict=model.state_dict(), meta=dict(dataset_meta={'classes': classes})), out
    )


def equal_boxes(ours: Result, theirs: Result) -> np.ndarray:
    same = np.abs(theirs.boxes[:, None] - ours.boxes).max(axis=2) < PIXELS
    same &= np.abs(theirs.scores[:, None] - ours.scores) < SCORE
    same &= theirs.labels[:, None] == ours.labels
    return np.append(same.any(axis=0), same.any(axis=1))


def examine(source: str, photos: list[Path], side: int | None, folder: Path) -> tuple[str, str]:
    config, weights, file = (folder / name for name in ('a.py', 'a.pth', 'a.onnx'))
    try:
        lct_mm.adapt_config(source, 'lct_tiny', config)
    except InputError as error:
        return 'not adapted', str(error)[:100]
    config.write_text(config.read_text() + "\nmodel['test_cfg'] = dict(score_thr=0.001)\n")
    if 'SSD' in read_config(config).model.bbox_head.type:  # its anchors exist for one size
        side = None
    opened = open_model(config, allow_untrained=True, image_size=side)
    write_checkpoint(opened, photos, weights)
    try:
        size = lct_mm.export([opened.cfg, weights], file).input_shape[2:]
    except InputError as error:
        return 'refused', str(error)
    theirs = lct_mm.load([opened.cfg, weights], score_thr=0)(photos)
    ours = lct_mm.load(file, score_thr=0)(photos)
    equal = np.concatenate(list(map(equal_boxes, ours, theirs)))
    outcome = 'equal' if len(equal) and equal.mean() >= MIN_EQUAL else 'different'
    return outcome, f'{equal.sum()} of {len(equal)} boxes of both, at {size[0]}×{size[1]}'


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument('photos', nargs='+', type=Path)
    parser.add_argument('--side', type=int, default=192, help='as --image-size')
    parser.add_argument('--match', default='', help='only families that match this expression')
    args, outcomes = parser.parse_args(), Counter[str]()
    for source in one_stage_configs(args.match):
        with tempfile.TemporaryDirectory() as folder, silence():
            outcome, detail = examine(source, args.photos, args.side, Path(folder))
        outcomes[outcome] += 1
        print(f'| {source} | {outcome} | {detail} |', flush=True)
    print(dict(outcomes))


if __name__ == '__main__':
    main()
