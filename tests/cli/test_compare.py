import csv
import json
import math
import shutil
from types import SimpleNamespace

import pytest
from helpers import snapshot
from PIL import Image

from lct_mm.adapt.backbone.swap import swap_backbone
from lct_mm.bench.compare import ranking, tuning
from lct_mm.bench.compare.data_digest import build_sources
from lct_mm.bench.compare.planning import plan_runs
from lct_mm.configuration.options import TrainOptions
from lct_mm.engine.runner import LcTRunner


def tables(folder):
    return json.loads((folder / 'comparison.json').read_text())['tables']


def test_a_failure_loses_no_other_run_and_a_restart_repeats_none(project_of, cli):
    project = project_of('cls')
    odd, bad, out = (project.root / name for name in ('=a|b.py', 'bad.py', 'out'))
    odd.write_text("_base_ = 'my.py'\nmodel = dict(backbone=dict(ffn='mlp'))")
    bad.write_text("_base_ = 'my.py'\nmodel = dict(head=dict(num_classes=9))")
    flags = ('--seeds', 0, 1, '--data-root', project.data, '--out-dir', out, '--epochs', 1)
    cli('compare', bad, project.config, odd, *flags).refused('2 of 6 runs', '3 classes')
    (table,) = tables(out)
    assert {row['model']: [run['seed'] for run in row['runs']] for row in table['rows']} == {
        'my': [0, 1],
        '=a|b': [0, 1],
    }
    assert 'no winner' in table['verdict']
    assert [row['behind_low'] is None for row in table['rows']] == [True, False]
    for row in table['rows']:
        scores = [run['scores']['accuracy/top1'] for run in row['runs']]
        assert (row['mean'], row['lowest']) == (sum(scores) / 2, min(scores))
        assert row['std'] == pytest.approx(abs(scores[0] - scores[1]) / 2**0.5)
        assert row['milliseconds_low'] <= row['milliseconds'] <= row['milliseconds_high']
        assert (row['lr'], row['steps'], row['input_size']) == (1e-3, 3, '64×64')
    with (out / 'comparison.csv').open(encoding='utf-8-sig') as file:
        assert {row['model'] for row in csv.DictReader(file)} == {'my', "'=a|b"}
    assert '| =a\\|b |' in (out / 'comparison.md').read_text()
    assert '=a\\textbar{}b & scratch &' in (out / 'comparison.tex').read_text()
    assert Image.open(out / 'comparison_1.png').width > 500

    before = snapshot(out / 'my')
    assert 'Training on' not in cli('compare', project.config, odd, *flags).ok().out
    assert snapshot(out / 'my') == before
    cli('compare', project.config, *flags, '--lr', 0.5).refused('other settings')
    cli('compare', project.config, *flags).refused('would lose =a|b')

    for split in ('val', 'train'):
        image = next(project.data.glob(f'{split}/circle/*'))
        image.rename(project.data / split / 'square' / f'relabelled{image.suffix}')
        result = cli('compare', project.config, odd, *flags)
        assert snapshot(out / 'my') != before  # scored anew
    result.refused('stale', 'training data has changed')


def test_finished_runs_on_other_data_are_not_ranked_together(finished, cli, tmp_path):
    (classifier, _), (segmenter, trained) = finished('cls'), finished('seg')
    before = snapshot(segmenter.work)
    out = cli('compare', classifier.work, segmenter.work, '--out-dir', tmp_path).ok().out
    assert 'do not compare' in out
    first, second = tables(tmp_path)
    assert 'top1' in first['protocol']
    assert f'{second["rows"][0]["mean"]:.3f}' in trained.out
    assert snapshot(segmenter.work) == before
    cli('compare', segmenter.data, '--out-dir', tmp_path).refused('no finished run')
    cli('compare', segmenter.work, '--out-dir', segmenter.data).refused('other files')


def test_runs_that_start_in_the_same_second_share_nothing(finished, cli, tmp_path, monkeypatch):
    (classifier, _), (segmenter, _) = finished('cls'), finished('seg')
    setup_env = LcTRunner.setup_env

    def at_midnight(runner, env_cfg):
        setup_env(runner, env_cfg)
        runner._timestamp = '20000101_000000'

    monkeypatch.setattr(LcTRunner, 'setup_env', at_midnight)
    cli('compare', classifier.work, segmenter.work, '--out-dir', tmp_path).ok()
    first, second = tables(tmp_path)
    assert 'top1' in first['protocol']
    assert 'mIoU' in second['protocol']


def test_a_repeated_seed_gets_its_own_row_and_a_timing_failure_loses_no_score(
    finished, cli, tmp_path, monkeypatch
):
    work, out = finished('cls')[0].work, tmp_path / 'out'
    monkeypatch.setattr(ranking.measure, 'macs', lambda *_: 1 / 0)
    again = shutil.copytree(work, tmp_path / 'again')
    cli('compare', work, again, work, '--out-dir', out).refused('division by zero')
    rows = [(row['model'], row['seeds'], row['macs']) for row in tables(out)[0]['rows']]
    assert rows == [(work.name, 1, None), ('again', 1, None)]


def test_backbones_share_all_else_and_only_the_papers_configs_get_its_figure(project, tmp_path):
    names = ['focus_lct_tiny', 'mobilevit_xs', 'mobilenet_v2']
    where = dict(seeds=[4], out_dir=tmp_path / 'out', options=TrainOptions(data_root=project.data))
    planned = plan_runs(['ssdlite_lct_small_coco'], names, **where)
    assert len({run.protocol for run in planned}) == 1
    assert len({run.recipe for run in planned}) == 3
    assert len({str((run.cfg.optim_wrapper, run.cfg.randomness)) for run in planned}) == 1
    assert planned[2].cfg.model.neck.in_channels == (24, 32, 96, 1280)
    assert [ranking.Entry(run).papers_score for run in planned] == [None] * 3
    (papers,) = plan_runs(['ssdlite_lct_small_coco'], [], **where)
    assert ranking.Entry(papers).papers_score == 0.269
    (smaller,) = plan_runs(
        ['ssdlite_lct_small_coco'],
        [],
        **where | dict(options=TrainOptions(data_root=project.data, image_size=160)),
    )
    assert smaller.protocol != papers.protocol


def test_a_peer_keeps_its_published_classifier():
    model = swap_backbone('lct_tiny_imagenet', 'mobilenet_v2').cfg.model
    assert (model.neck.type, model.head.in_channels) == ('GlobalAveragePooling', 1280)


def test_a_peer_is_refused_a_smaller_stride():
    with pytest.raises(ValueError, match='several scales'):
        swap_backbone('deeplabv3_lct_tiny_coco', 'mobilevit_xs')


@pytest.mark.parametrize(
    ('name', 'channels'),
    [('resnet10t', (64, 128, 256, 512)), ('swin_tiny_patch4_window7_224', (96, 192, 384, 768))],
)
def test_a_timm_pyramid_goes_in_by_name(name, channels):
    pytest.importorskip('timm')
    swapped = swap_backbone('ssdlite_lct_tiny_coco', f'timm:{name}', from_scratch=True)
    assert swapped.cfg.model.neck.in_channels == channels


def test_timm_backbones_train_and_others_are_refused(project_of, cli):
    pytest.importorskip('timm')
    project = project_of('cls')
    flags = (
        '--seeds',
        0,
        '--data-root',
        project.data,
        '--out-dir',
        project.root / 'out',
        '--epochs',
        1,
    )
    for name, words in (('nope', 'no model'), ('test_vit', 'pyramid'), ('hf-hub:a/b', 'no model')):
        project.run('compare', '--backbones', f'timm:{name}', *flags).refused(words)
    project.run('compare', '--backbones', 'timm:test_resnet', *flags).ok()
    assert tables(project.root / 'out')[0]['rows'][0]['model'] == 'timm:test_resnet'


@pytest.mark.parametrize(
    ('scores', 'noise', 'verdict'),
    [
        ([[9, 8], [7, 1], [5, 2]], None, 'm0 is best: its worst seed beats every other run.'),
        ([[9, 7], [6, 6], [7, 1]], None, 'No winner: the scores of m0 overlap m2'),
        ([[9], [1, 2]], None, 'no winner'),
        ([[9, 8], [7, 6]], [5, 5], 'beats every other run, and its lead is beyond the luck'),
        ([[9, 8], [7, 6]], [5, -5], 'the lead of m0 over m1 could be the luck'),
    ],
)
def test_no_winner_is_named_inside_the_spread(scores, noise, verdict):
    """Noise that two models share cancels out, however large it is."""
    assert verdict in verdict_of(scores, noise)


def verdict_of(scores, noise=None, steps=1500, curve=(0.5, 0.98, 1)):
    """Return the verdict on made-up models m0, m1 and so on.

    ``scores`` has each model's score for each seed, and ``noise`` the size of each model's
    bootstrap deviations. ``curve`` is each epoch's validation score, as a fraction of the last.
    """
    entries = []
    for index, seeds in enumerate(scores):
        deviations = noise and [noise[index], -noise[index]] * 50
        run = SimpleNamespace(name=f'm{index}', cfg=dict(default_scope='mmseg'))
        results = [
            SimpleNamespace(
                scores=dict(mIoU=score),
                deviations=deviations,
                steps=steps,
                validations=[(epoch, part * score) for epoch, part in enumerate(curve, 1)],
            )
            for score in seeds
        ]
        entries.append(ranking.Entry(run, results))
    return ranking.Ranking(entries).verdict


def test_no_winner_is_named_before_the_scores_level_off():
    clear = [[9, 8], [2, 1]]
    assert 'm0 is best' in verdict_of(clear)
    assert 'After 23 steps no winner' in verdict_of(clear, steps=23)
    assert 'not levelled off' in verdict_of(clear, curve=(0.5, 0.8, 1))
    assert 'not levelled off' in verdict_of(clear, curve=(1,))


def test_the_rate_is_tuned_without_the_scored_images(project, cli, monkeypatch):
    read, train_and_score = [], tuning.train_and_score

    def spy(run, device):
        datasets = [build_sources(run.cfg, split)[0] for split in ('train', 'test')]
        read.append([{d.get_data_info(i)['img_path'] for i in range(len(d))} for d in datasets])
        result = train_and_score(run, device)
        # The best rate is two steps above the config's.
        result.scores['coco/bbox_mAP'] = -abs(math.log(run.cfg.optim_wrapper.optimizer.lr / 0.018))
        return result

    monkeypatch.setattr(tuning, 'train_and_score', spy)
    flags = ('--data-root', project.data, '--out-dir', out := project.root / 'out', '--epochs', 1)
    printed = project.run('compare', '--tune-lr', '--seeds', 0, *flags).ok().out
    assert len(read) == 5
    for trained, scored in read:
        assert scored and trained.isdisjoint(scored)
        assert trained | scored == set(map(str, project.images('train')))
    assert tables(out)[0]['rows'][0]['lr'] == 0.018
    assert 'AP75' in printed
    assert 'Training on' not in project.run('compare', '--tune-lr', '--seeds', 0, *flags).ok().out
