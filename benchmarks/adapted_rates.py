"""Trains six adapted stock configs briefly at our learning rate, a third of it and three times it.

    python benchmarks/adapted_rates.py BCCD CAMVID

Each config goes through `adapt` and `new`, and starts from LcT-Tiny's ImageNet weights. Scores are
kept in the output folder, so the script can be stopped and run again.
"""

import argparse
import json
import shutil
import time
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import lct_mm
from lct_mm.apis.new import new_config
from lct_mm.apis.train import TrainResult, configure_run
from lct_mm.configuration.options import TrainOptions
from lct_mm.engine.hooks.finite_loss import DivergedError

BATCH_SIZE = 4
SIDES = dict(mmdet=160, mmseg=128)

#: On a CPU, the second stage of Faster R-CNN takes most of a step. It gets a quarter of the boxes.
FEWER_BOXES = {
    'model.train_cfg.rcnn.sampler.num': 128,
    'model.train_cfg.rpn_proposal.max_per_img': 250,
    'model.test_cfg.rpn.max_per_img': 250,
}


class Family(NamedTuple):
    config: str
    epochs: int
    settings: dict[str, Any] | None = None


FAMILIES = {
    'RTMDet': Family('mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py', 6),
    'RetinaNet': Family('mmdet::retinanet/retinanet_r50_fpn_1x_coco.py', 4),
    'SegFormer': Family('mmseg::segformer/segformer_mit-b0_8xb2-160k_ade20k-512x512.py', 8),
    'YOLOX': Family('mmdet::yolox/yolox_tiny_8xb8-300e_coco.py', 8),
    'Faster R-CNN': Family('mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py', 3, FEWER_BOXES),
    'UperNet': Family('mmseg::upernet/upernet_r50_4xb4-80k_ade20k-512x512.py', 3),
}


def run(
    family: Family, factor: float, seed: int, args: argparse.Namespace, folder: Path
) -> dict[str, float]:
    library = family.config.partition('::')[0]
    adapted, config = folder / 'adapted.py', folder / 'own_data.py'
    if not config.exists():
        lct_mm.adapt_config(family.config, 'lct_tiny', adapted, overwrite=True)
        if library == 'mmdet':
            new_config(adapted, args.bccd, config)
        else:
            new_config(adapted, args.camvid, config, ignore_label=11)
    settings = {f'{split}_dataloader.num_workers': 0 for split in ('train', 'val')}
    settings |= {f'{split}_dataloader.persistent_workers': False for split in ('train', 'val')}
    settings |= {
        'train_cfg.val_interval': family.epochs,
        'randomness.seed': seed,
        **(family.settings or {}),
    }
    flags: dict[str, Any] = dict(
        batch_size=BATCH_SIZE, epochs=family.epochs, image_size=SIDES[library], cfg_options=settings
    )
    lr = factor * configure_run(config, TrainOptions(**flags))[0].optim_wrapper.optimizer.lr
    shutil.rmtree(work_dir := folder / 'run', ignore_errors=True)
    started = time.process_time()
    try:
        result = lct_mm.train(config, work_dir=work_dir, lr=lr, **flags)
        assert isinstance(result, TrainResult)
        score = result.scores[result.metric] * (100 if library == 'mmdet' else 1)
    except DivergedError:
        score = 0.0
    return dict(lr=lr, score=score, seconds=time.process_time() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('bccd', type=Path)
    parser.add_argument('camvid', type=Path)
    parser.add_argument('--families', nargs='+', choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument('--factors', nargs='+', type=float, default=[1, 1 / 3, 3])
    parser.add_argument('--seeds', nargs='+', type=int, default=[0])
    parser.add_argument('--out-dir', type=Path, default='work_dirs/adapted_rates')
    args = parser.parse_args()
    for name, factor, seed in product(args.families, args.factors, args.seeds):
        folder = args.out_dir / name.replace(' ', '_')
        path = folder / f'{factor:.2f}_seed_{seed}.json'
        if not path.exists():
            path.write_text(json.dumps(run(FAMILIES[name], factor, seed, args, folder)))
        row = json.loads(path.read_text())
        figures = '{score:.1f} at {lr:.2g}, in {seconds:.0f} s'.format(**row)
        print(f'{name} ×{factor:.2f}, seed {seed}: {figures}', flush=True)


if __name__ == '__main__':
    main()
