"""What are learned groups worth? Trains a segmenter under each kind of attention, with one recipe.

    python benchmarks/focus_groups.py camvid --camvid data/camvid
    python benchmarks/focus_groups.py tiles --choose

`tiles` is generated: its 36 tiles form four scattered sets, the same in every image. Each set has
one of eight colours, which only a third of its tiles show, and that colour is the label of all.
DeepLabV3's convolutions reach across such an image. So `far_tiles` has the same images under LcT's
first stage alone, with 16 groups and a point-wise head: there, only attention reaches far.
`--choose` compares ways of learning the groups, on a split of the training data. Finished runs are
kept in the work directory and are not repeated.
"""

import argparse
import json
import shutil
import statistics
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from mmengine import Config
from mmseg.registry import MODELS
from PIL import Image
from torch import Tensor, nn

from lct_mm import LcT
from lct_mm.common.console import silence
from lct_mm.configuration.overrides import load_config
from lct_mm.engine.launch import training_runner
from lct_mm.models.layers.focus import focus_groups

STEPS, BATCH = 300, 8
TILES, TILE, SETS, COLOURS = 6, 16, 4, 8
SIZES = {'camvid': (128, 160), **dict.fromkeys(('tiles', 'far_tiles'), (TILES * TILE,) * 2)}
COVERAGE_SIZES = ((224, 224), (320, 320), (512, 512), (800, 1344))

#: The backbone's settings, and the factor on W's learning rate.
Variant = tuple[dict[str, Any], float]
CROSS = dict(type='LcT', window_sizes=(8, 4, 2, 2))
COMPARED: dict[str, Variant] = {
    'cross-window': (CROSS, 1),
    'learned groups': (dict(type='FocusLcT'), 1),
    'frozen random groups': (dict(type='FocusLcT'), 0),
    'no attention': (dict(type='NoAttention'), 1),
}
CHOICES: dict[str, Variant] = {
    f'{assignment}, rate × {factor}': (dict(type='FocusLcT', assignment=assignment), factor)
    for assignment in ('partition', 'topk')
    for factor in (0.01, 0.1, 1, 10)
}


class Zero(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.new_zeros(len(x), 1, 1, 1)


@MODELS.register_module()
class NoAttention(LcT):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        for block in [each for each in self.modules() if hasattr(each, 'attn')]:
            block.attn_norm, block.attn = nn.Identity(), Zero()


def write_tiles(root: Path) -> None:
    random = np.random.default_rng(0)
    sets = random.permutation(TILES**2) % SETS
    palette = (255 * colormaps['hsv'](np.arange(COLOURS) / COLOURS)[:, :3]).astype(np.uint8)
    for split, count in (('train', STEPS * BATCH), ('val', 200)):
        for folder in (split, f'{split}annot'):
            (root / folder).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            labels = random.integers(COLOURS, size=SETS, dtype=np.uint8)[sets]
            pixels = np.full((TILES**2, 3), 128, np.uint8)
            for each in range(SETS):
                shown = random.choice(np.flatnonzero(sets == each), 3, replace=False)
                pixels[shown] = palette[labels[shown]]
            for folder, name, tiles in (
                (split, f'{index:04}.jpg', pixels.reshape(TILES, TILES, 3)),
                (f'{split}annot', f'{index:04}.png', labels.reshape(TILES, TILES)),
            ):
                Image.fromarray(tiles.repeat(TILE, 0).repeat(TILE, 1)).save(root / folder / name)


def recipe(task: str, root: Path, variant: Variant, choosing: bool) -> Config:
    cfg = load_config('deeplabv3_lct_tiny_camvid', data_root=root)
    backbone, factor = variant
    height, width = size = SIZES[task]
    cfg.model.backbone = dict(backbone, output_stride=16, out_indices=(2, 3), drop_path_rate=0.1)
    if backbone['type'] == 'FocusLcT':
        cfg.model.backbone.img_size = size
    cfg.optim_wrapper.paramwise_cfg.custom_keys.focus_weight.lr_mult = factor
    cfg.model.data_preprocessor.size = size
    train, val = cfg.train_dataloader.dataset, cfg.val_dataloader.dataset
    # Whole frames, since a crop would move the scene under the groups.
    resize = dict(type='Resize', scale=(width, height), keep_ratio=False)
    augment = train.pipeline[4:-1] if task == 'camvid' else []
    train.pipeline = [*train.pipeline[:2], resize, *augment, train.pipeline[-1]]
    val.pipeline[1] = resize
    if task != 'camvid':
        train.metainfo = val.metainfo = dict(classes=[f'colour {i}' for i in range(COLOURS)])
        cfg.model.decode_head.num_classes = cfg.model.auxiliary_head.num_classes = COLOURS
    if task == 'far_tiles':
        focus = backbone['type'] == 'FocusLcT'
        groups = dict(num_groups=(16, 16, 4, 1)) if focus else dict(window_sizes=(4, 4, 2, 1))
        cfg.model.backbone.update(groups, out_indices=0)
        head = dict(cfg.model.pop('auxiliary_head'), in_channels=36, kernel_size=1)
        cfg.model.decode_head = dict(head, loss_decode=cfg.model.decode_head.loss_decode)
    if choosing:
        count = len(list((root / 'train').iterdir()))
        held_out = min(count // 5, 200)
        val.data_prefix, train.indices, val.indices = train.data_prefix, count - held_out, -held_out
    for loader in (cfg.train_dataloader, cfg.val_dataloader):
        loader.num_workers = 0
    cfg.train_cfg.max_iters = cfg.train_cfg.val_interval = STEPS
    cfg.default_hooks.checkpoint.update(interval=STEPS, save_best=None)
    return cfg


def measure(cfg: Config) -> dict[str, float]:
    shutil.rmtree(cfg.work_dir, ignore_errors=True)  # an unfinished run of ours
    with silence():
        (runner := training_runner(cfg, resume=None)).train()
    result = {'mIoU': runner.scores('val')['mIoU']}
    if layers := focus_groups(runner.model):
        result['changed'] = runner.scores('train')['group_change']
        coverages = []
        for name, layer in layers.items():
            stride = runner.model.backbone.strides[int(name.split('.')[2])]
            for height, width in COVERAGE_SIZES:
                height, width = height // stride, width // stride
                table = layer.members(height, width).table(height * width)
                coverages.append(100 * table.any(dim=0).float().mean().item())
        result['lowest coverage'] = min(coverages)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument('task', choices=SIZES)
    parser.add_argument('--camvid', type=Path, default='data/camvid')
    parser.add_argument('--choose', action='store_true')
    parser.add_argument('--seeds', type=int, nargs='+', default=[0, 1, 2])
    parser.add_argument('--work-dir', type=Path, default='work_dirs/focus_groups')
    args = parser.parse_args()
    root = args.camvid if args.task == 'camvid' else args.work_dir / 'tiles_data'
    if args.task != 'camvid':
        write_tiles(root)
    for name, variant in (CHOICES if args.choose else COMPARED).items():
        results = []
        for seed in args.seeds:
            folder = args.work_dir / args.task / f'{name}, seed {seed}'
            if not (saved := folder / 'result.json').exists():
                cfg = recipe(args.task, root, variant, args.choose)
                cfg.work_dir, cfg.randomness.seed = str(folder), seed
                saved.write_text(json.dumps(measure(cfg)))
            results.append(json.loads(saved.read_text()))
        columns = {key: [result[key] for result in results] for key in results[0]}
        figures = (
            f'{key} {statistics.mean(values):.1f} ({min(values):.1f} to {max(values):.1f})'
            for key, values in columns.items()
        )
        print(f'{name:<24}{"   ".join(figures)}', flush=True)


if __name__ == '__main__':
    main()
