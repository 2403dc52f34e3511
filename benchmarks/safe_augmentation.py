"""Trains with the default augmentation of `new` and with `--augment all`, and compares the scores.

    python benchmarks/safe_augmentation.py CONFIG DATA --image-size 128 --epochs 20

Scores are kept in the output folder, so the script can be stopped and run again.
"""

import argparse
import json
import shutil
from pathlib import Path

import lct_mm
from lct_mm.apis.new import new_config
from lct_mm.apis.train import TrainResult


def run(args: argparse.Namespace, augment: list[str], seed: int, folder: Path) -> float:
    config, work_dir = folder / 'own_data.py', folder / 'run'
    flags = dict(image_size=args.image_size, ignore_label=args.ignore_label)
    new_config(args.config, args.data, config, augment=augment, overwrite=True, **flags)
    settings = {f'{split}_dataloader.num_workers': 0 for split in ('train', 'val')}
    settings |= {'train_cfg.val_interval': args.epochs, 'randomness.seed': seed}
    shutil.rmtree(work_dir, ignore_errors=True)
    result = lct_mm.train(config, work_dir=work_dir, epochs=args.epochs, cfg_options=settings)
    assert isinstance(result, TrainResult)
    return result.scores[result.metric]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('config')
    parser.add_argument('data', type=Path)
    parser.add_argument('--image-size', type=int, required=True)
    parser.add_argument('--epochs', type=int, required=True)
    parser.add_argument('--ignore-label', type=int)
    parser.add_argument('--seeds', nargs='+', type=int, default=[0, 1])
    parser.add_argument('--out-dir', type=Path, default='work_dirs/safe_augmentation')
    args = parser.parse_args()
    folder = args.out_dir / args.data.name
    for seed in args.seeds:
        for name, augment in dict(default=[], all=['all']).items():
            if not (path := folder / f'{name}_{seed}.json').exists():
                path.write_text(json.dumps(run(args, augment, seed, folder)))
            print(f'{args.data.name}, {name}, seed {seed}: {path.read_text()}', flush=True)


if __name__ == '__main__':
    main()
