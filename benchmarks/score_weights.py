"""Top-1 of ImageNet weights, ours or a teacher's, on a list of labelled photos.

python benchmarks/score_weights.py LIST MODEL... [--zero-attention] [--precision bf16]

Each line of LIST is "relative/path.jpg, label". Every model gets its own test preprocessing.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
from mmengine.dataset import Compose
from PIL import Image
from torch import Tensor

from lct_mm.inference.loading import open_model
from lct_mm.models.layers.attention import GroupedAttention

DTYPES = dict(fp32=torch.float32, bf16=torch.bfloat16, fp16=torch.float16)
BATCH = 10


def ours(source: str, zero_attention: bool) -> tuple[Any, Callable[[Path], Tensor]]:
    trained = open_model(source)
    model = trained.build()
    model.backbone.switch_to_deploy()
    for layer in model.modules():
        if zero_attention and isinstance(layer, GroupedAttention):
            layer.proj.weight.zero_()  # its bias is no attention, and stays
    pipeline = Compose(trained.cfg.test_dataloader.dataset.pipeline)

    def read(path: Path) -> Tensor:
        image = pipeline(dict(img_path=str(path)))['inputs']
        return model.data_preprocessor(dict(inputs=image[None]))['inputs'][0]

    return model, read


def theirs(name: str) -> tuple[Any, Callable[[Path], Tensor]]:
    model = timm.create_model(name, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return model, lambda path: transform(Image.open(path).convert('RGB'))


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('listing', type=Path)
    parser.add_argument('models', nargs='+')
    parser.add_argument('--zero-attention', action='store_true')
    parser.add_argument('--precision', choices=DTYPES, default='fp32')
    args = parser.parse_args()
    rows = [line.split(',') for line in args.listing.read_text().splitlines() if line.strip()]
    for name in args.models:
        model, read = theirs(name) if timm.is_model(name) else ours(name, args.zero_attention)
        hits = 0
        for start in range(0, len(rows), BATCH):
            paths, labels = zip(*rows[start : start + BATCH], strict=True)
            images = torch.stack([read(args.listing.parent / path) for path in paths])
            with torch.autocast('cpu', DTYPES[args.precision], enabled=args.precision != 'fp32'):
                guesses = model(images.contiguous(memory_format=torch.channels_last)).argmax(1)
            hits += int((guesses == torch.tensor(list(map(int, labels)))).sum())
        print(f'{name}: {100 * hits / len(rows):.1f} top-1 on {len(rows):,} photos', flush=True)


if __name__ == '__main__':
    main()
