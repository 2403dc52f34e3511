"""Checks that the tests of every stored format share."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lct_mm.checkpoints.io import read_checkpoint

each_task = pytest.mark.parametrize('task', ['cls', 'det', 'seg'])


def best(task):
    return next(Path(f'{task}_finished').glob('best_*'))


def check_predictions(cli, task, *model, stored='predictions'):
    cli('predict', *model, 'photos', '--score-thr', 0, '--overwrite').ok()
    folders = Path(f'{task}_{stored}'), Path('predictions')
    old, new = (json.loads((each / 'predictions.json').read_text()) for each in folders)
    assert (new['format_version'], new['classes']) == (old['format_version'], old['classes'])
    for before, now in zip(old['images'], new['images'], strict=True):
        assert now.keys() >= before.keys()
        if task == 'seg':
            masks = [np.asarray(Image.open(each / before['mask'])) for each in folders]
            assert (masks[0] == masks[1]).mean() > 0.995  # releases of OpenCV resize differently
            continue
        key = 'top' if task == 'cls' else 'detections'
        for expected, found in zip(before[key], now[key], strict=True):
            assert found['class'] == expected['class']
            assert found['score'] == pytest.approx(expected['score'], abs=2e-4)
            assert found.get('box', 0) == pytest.approx(expected.get('box', 0), abs=0.2)


def check_score(cli, task, *model):
    history = read_checkpoint(best(task))['message_hub']['log_scalars']
    metric = dict(cls='accuracy/top1', det='coco/bbox_mAP', seg='mIoU')[task]
    out = cli('test', *model).ok().out
    assert re.search(rf'{metric} +{history[f"val/{metric}"].current():.3f}', out)
