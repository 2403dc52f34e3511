import json
from html.parser import HTMLParser

import numpy as np
import pytest

import lct_mm
from lct_mm.analysis.hook import AnalysisHook


@pytest.mark.parametrize('task', ['cls', 'det', 'seg'])
def test_the_resampled_score_is_the_librarys(task, finished, tmp_path, monkeypatch):
    hooks = []
    monkeypatch.setattr(
        'lct_mm.apis.test.AnalysisHook', lambda task: hooks.append(AnalysisHook(task)) or hooks[0]
    )
    result = lct_mm.test(finished(task)[0].work, work_dir=tmp_path)
    records = hooks[0].records
    ours = hooks[0].analyzer.scorer(records)(np.ones((1, len(records))))
    assert result.intervals
    for name, (low, high) in result.intervals.items():
        assert ours[name][0] == pytest.approx(result.scores[name], rel=1e-3, abs=6e-3)
        assert low <= result.scores[name] <= high
    figures = json.loads(result.report.with_suffix('.json').read_text())
    assert (figures['intervals'], figures['per_class']) == (result.intervals, result.per_class)


def test_the_page_needs_no_other_file_and_names_stay_text(project_of):
    project, name = project_of('cls'), '<img src=x onerror=a>"[b]圆'
    for folder in project.data.glob('*/circle'):
        folder.rename(folder.with_name(name))
    for image in list(project.data.glob('val/*/*')):
        image.rename(image.with_name(f'<script>{image.name}'))
    classes = sorted([name, 'square', 'triangle'])
    project.extend_config(f"""
named = dict(dataset=dict(metainfo=dict(classes={classes})))
train_dataloader.update(named)
val_dataloader = test_dataloader = named""")
    project.train('--epochs', 1).ok()
    assert name in project.test(project.work / 'epoch_1.pth').ok().out
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(next(project.work.glob('*/report.html')).read_text('utf-8'))
    assert name in texts
    assert any('<script>' in text for text in texts)
    assert not {'script', 'link'} & {tag for tag, _ in tags}
    assert {each['src'][:15] for _, each in tags if 'src' in each} == {'data:image/jpeg'}
