"""Adapts every config of the three libraries that has a model.backbone, and trains it for a step.
It also checks that each learning rate is for the batch that the config really uses.

    python benchmarks/adapt_sweep.py

Each result is appended to the results file at once, so the sweep can be stopped and run again.
With --retry it goes over those that did not pass, say in an environment with compiled mmcv.
It ends with Markdown tables by model family.
"""

import argparse
import hashlib
import json
import math
import re
import textwrap
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import torch
from mmengine import Config, MessageHub
from torch import nn

from lct_mm import InputError
from lct_mm.adapt import dry_run
from lct_mm.adapt.backbone import shapes, swap
from lct_mm.adapt.backbone.suitability import UnsuitableError
from lct_mm.configuration.dummy_data import dummy_batch
from lct_mm.configuration.editor import ConfigEditor
from lct_mm.configuration.shipped import library_configs
from lct_mm.configuration.start import choose_start, recommended_rate
from lct_mm.tasks import get_task

OUTCOMES = ('passed', 'needs', 'refused', 'failed')

#: How a missing op or package shows in an error.
NEEDS = (
    r"compiled op '([\w ]+)'",
    r'(\w+)_impl: implementation for device \w+ not found',
    r"No module named '(\w+)",
    r'[Ff]ailed to import (\w+)',
    r'pip install -r ([\w/]+\.txt)',
    r'pip install (?:-U )?"?(?:git\S*/)?([\w-]+)',
    r'[Pp]lease (?:run \W?)?install (?:package )?\W?([\w-]+)',
)


def fingerprint(cfg: Config) -> str:
    """The same for models that differ only in how training crops and mixes their input."""
    model = cfg.model.to_dict()
    for key in ('size', 'batch_augments'):
        model.get('data_preprocessor', {}).pop(key, None)
    return hashlib.sha256(repr(model).encode()).hexdigest()[:16]


def train_a_step(cfg: Config, model: Any, side: int, old_maps: list[shapes.FeatureMap]) -> None:
    """Raise unless the strides are the old ones and the loss reaches the first layer."""
    batch = dummy_batch(get_task(cfg), model, 2, (side, side))
    preprocessor = model.data_preprocessor
    if getattr(preprocessor, 'size', None):  # these would enlarge the batch to the crop's size
        preprocessor.size = (side, side)
    if isinstance(getattr(preprocessor, 'batch_augments', None), nn.ModuleList):
        preprocessor.batch_augments = None
    data = preprocessor(batch, True)
    side = data['inputs'].shape[-1]  # with any padding
    with torch.no_grad():
        sides = [each.shape[-1] for each in model.backbone(data['inputs'][:1])]
    assert sides == [math.ceil(side / (each.stride or 32)) for each in old_maps], 'other strides'
    model.init_weights()
    model.train()
    MessageHub.get_current_instance().update_info_dict(dict(epoch=0, iter=0))  # as a Runner does
    loss, _ = model.parse_losses(model(**data, mode='loss'))
    loss.backward()
    assert all(each.requires_grad for each in model.backbone.parameters()), 'frozen'
    assert next(model.backbone.parameters()).grad.isfinite().all(), 'no finite gradient'


def check_rate(source: str, cfg: Config) -> None:
    """Raise unless the learning rate is for the total batch that the config's name states."""
    processes = re.search(r'(\d+)xb\d+', source.rpartition('/')[2])
    if not (processes and cfg.get('lr_follows_batch')):  # DETR and its like keep their own
        return
    passes = cfg.optim_wrapper.get('accumulative_counts', 1)
    total = int(processes[1]) * cfg.train_dataloader.get('batch_size', 1) * passes
    expected = recommended_rate(cfg, total, trained=False).lr
    assert cfg.optim_wrapper.optimizer.lr == expected, f'not the rate for a batch of {total}'


def examine(source: str, backbone: str, passed: set[str]) -> dict[str, str]:
    result, accepted = dict(config=source), False
    try:
        editor = ConfigEditor(source)
        if 'backbone' not in editor.cfg.model:
            return result | dict(outcome='skipped')
        start = choose_start(editor.cfg, 'adapt', from_scratch=True, backbone=backbone)
        old_maps = swap.swap_model(editor, backbone, start)
        result['model'] = fingerprint(editor.cfg)
        new = result['model'] not in passed
        model, side = (
            swap.dry_run_model(editor)
            if new
            else (shapes.build_on_meta_device(dry_run.reduce_for_dry_run(editor.cfg).model), 0)
        )
        swap.swap_optimizer(editor, model, start, keep=False)
        accepted = True
        check_rate(source, editor.cfg)
        if new:
            train_a_step(editor.cfg, model, side, old_maps)
    except Exception as error:
        if 'defines no model' in str(error):
            return result | dict(outcome='skipped')
        text = f'{error} {error.__cause__ or ""}'
        if needed := next(filter(None, (re.search(each, text) for each in NEEDS)), None):
            return result | dict(outcome='needs', detail=needed[1])
        if isinstance(error, InputError) and not accepted:
            reason = error.reason if isinstance(error, UnsuitableError) else str(error)
            return result | dict(outcome='refused', detail=reason)
        return result | dict(outcome='failed', detail=repr(error)[:300])
    passed.add(result['model'])
    return result | dict(outcome='passed')


def gist(detail: str) -> str:
    """A reason without its particulars and its remedy."""
    if 'cannot be read' in detail:
        return 'the stock config cannot be read'
    text = re.sub(r'^\w+ is (a plain ViT or its like).*', r'\1', detail)
    text = re.split(r' \(|, (?:whose|which) |\. ', text)[0].removeprefix('it is ')
    return text[0].lower() + text[1:]


def print_tables(results: list[dict[str, str]]) -> None:
    for library in library_configs():
        families = defaultdict(list)
        for result in results:
            source, _, path = result['config'].partition('::')
            if source == library and result['outcome'] != 'skipped':
                families[path.split('/')[0]].append(result)
        totals = Counter(each['outcome'] for members in families.values() for each in members)
        print(f'\n## {library}\n\n' + ', '.join(f'{totals[each]} {each}' for each in OUTCOMES))
        whole, rows = [], [['family', *OUTCOMES, 'why'], ['---'] * 6]
        for name, members in families.items():
            counts = Counter(each['outcome'] for each in members)
            if reasons := sorted({gist(each['detail']) for each in members if 'detail' in each}):
                figures = (str(counts[each] or '') for each in OUTCOMES)
                rows.append([name, *figures, '; '.join(reasons)])
            else:
                whole.append(f'{name} ({len(members)})')
        print('', textwrap.fill(f'All pass: {", ".join(whole)}.', 100), '', sep='\n')
        for row in rows:
            print('|', ' | '.join(row), '|')


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument('--backbone', default='lct_tiny')
    parser.add_argument('--match', default='', help='only configs that match this expression')
    parser.add_argument('--every', type=int, default=1, metavar='N', help='only every Nth config')
    parser.add_argument('--retry', action='store_true')
    parser.add_argument('--results', type=Path, help='default: work_dirs/sweep_BACKBONE.jsonl')
    args = parser.parse_args()
    path = args.results or Path(f'work_dirs/sweep_{args.backbone}.jsonl')
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    results = {each['config']: each for each in map(json.loads, path.read_text().splitlines())}
    passed = {each['model'] for each in results.values() if each['outcome'] == 'passed'}
    for library, folder in library_configs().items():
        for config in sorted(folder.rglob('*.py'))[:: args.every]:
            source = f'{library}::{config.relative_to(folder).as_posix()}'
            outcome = results.get(source, {}).get('outcome')
            due = outcome is None or (args.retry and outcome not in ('passed', 'skipped'))
            if due and '::_base_/' not in source and re.search(args.match, source):
                with dry_run.isolated():
                    results[source] = examine(source, args.backbone, passed)
                with path.open('a') as file:
                    print(json.dumps(results[source]), file=file)
    print_tables([results[name] for name in sorted(results)])


if __name__ == '__main__':
    main()
