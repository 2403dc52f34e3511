"""A checkpoint that is given alone opens no other file or address, and writes nothing."""

import copy
import inspect
import json
from pathlib import Path

import pytest
import torch
from helpers import snapshot
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import lct_mm
from lct_mm import InputError
from lct_mm.checkpoints.io import read_checkpoint
from lct_mm.configuration.untrusted_data import DATASET_RULES
from lct_mm.datasets.custom.dataset import LcTDataset
from lct_mm.datasets.synthetic.layouts import write_class_folders
from lct_mm.inference.loading import open_model


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_edited(checkpoint, path, value):
    """Save the checkpoint as ``theirs.pth``, with one value under its ``meta`` replaced."""
    node = edited = dict(checkpoint, meta=copy.deepcopy(checkpoint['meta']))
    *parents, last = 'meta', *path
    for key in parents:
        if isinstance(node[key], tuple):
            node[key] = list(node[key])
        node = node[key]
    node[last] = value
    torch.save(edited, 'theirs.pth')


def test_a_checkpoint_may_carry_every_argument_that_new_writes():
    arguments = set(inspect.signature(LcTDataset).parameters) - {'options', 'manifest'}
    assert arguments <= set(DATASET_RULES)


@pytest.mark.parametrize(
    ('path', 'value'),
    [
        (['model'], dict(type='LAD', teacher_ckpt='secret')),
        (['model', 'bbox_head'], dict(type='mmpretrain.ArcFaceClsHead', margins='secret')),
        (['model', 'bbox_head'], dict(type='ATSSVLFusionHead')),  # downloads BERT by default
        (['model', 'neck'], dict(type='BertModel')),
        (['model', 'backbone', 'a_future_setting'], 'secret'),
        (['pipeline', 1], dict(type='RandomResize', scale=(8, 8), resize_type='planted')),
    ],
)
def test_a_model_that_could_open_a_file_is_refused(first_run, path, value):
    save_edited(read_checkpoint(first_run[0].last), ['lct_mm', 'spec', *path], value)
    with pytest.raises(InputError, match='cannot be opened alone'):
        open_model('theirs.pth')


@pytest.mark.parametrize(
    ('path', 'value'),
    [
        (['dataset', 'metainfo'], dict(classes='secret.txt')),
        (['dataset', 'metainfo'], dict(note='http://127.0.0.1:9/secret')),
        (['dataset', 'ann_file'], '../secret.json'),
        (['dataset', 'data_prefix'], dict(img='/')),
        (['dataset', 'data_root'], 'http://127.0.0.1:9'),
        (['dataset', 'data_root'], r'\\host\share'),
        (['dataset', 'type'], 'BaseDetDataset'),
        (['dataset', 'proposal_file'], 'planted.pkl'),
        (['evaluator', 0, 'outfile_prefix'], 'written'),
    ],
)
def test_an_unsafe_test_set_is_never_built(first_run, cli, path, value):
    project = first_run[0]
    Path('secret.txt').write_text('a\nb\nc\n')
    checkpoint = read_checkpoint(project.last)
    save_edited(checkpoint, ['lct_mm', 'spec', 'test_set', *path], value)
    cli('test', 'theirs.pth').refused('its config')
    assert lct_mm.load('theirs.pth').classes == ['circle', 'square', 'triangle']

    save_edited(read_checkpoint('theirs.pth'), ['dataset_meta'], {})
    cli('predict', 'theirs.pth', project.images('val')[0]).refused('names no classes')


def test_testing_never_writes_a_split_record(finished, cli):
    write_class_folders(Path('generated'), train=20, val=0)
    record = Path('my_splits.json')
    checkpoint = read_checkpoint(finished('cls')[0].last)
    dataset = dict(
        type='LcTDataset',
        data_root='generated/train',
        format='folders',
        split='train',
        test_mode=False,
        split_file=str(record),
        metainfo=dict(classes=checkpoint['meta']['lct_mm']['classes']),
    )
    save_edited(checkpoint, ['lct_mm', 'spec', 'test_set', 'dataset'], dataset)
    record.write_text(json.dumps(dict(format_version=1, train={}, val={}, test={})))
    before = record.read_bytes(), snapshot(Path('generated'))
    cli('test', 'theirs.pth', '--no-report').ok()
    assert (record.read_bytes(), snapshot(Path('generated'))) == before


def paths_in(node, path=()):
    yield path
    if isinstance(node, dict | list | tuple):
        for key in node if isinstance(node, dict) else range(min(len(node), 3)):
            yield from paths_in(node[key], (*path, key))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_damaged_metadata_works_or_gets_one_line(first_run, cli, data):
    project = first_run[0]
    checkpoint = read_checkpoint(project.last)
    path = data.draw(st.sampled_from(list(paths_in(checkpoint['meta']))))
    junk = data.draw(st.sampled_from([None, 0, -1, 2.5, 'x', [], [[]], [1], {}, {'a': 1}, b'x']))
    save_edited(checkpoint, path, junk)
    result = cli('predict', 'theirs.pth', project.images('val')[0], '--overwrite')
    if result.code:
        result.refused()


def test_a_timm_backbone_can_name_no_folder(first_run):
    pytest.importorskip('timm')
    backbone = dict(type='LcTTimmBackbone', model_name='local-dir:secret', out_indices=[1])
    save_edited(
        read_checkpoint(first_run[0].last), ['lct_mm', 'spec', 'model', 'backbone'], backbone
    )
    with pytest.raises(InputError, match='timm has no model'):
        open_model('theirs.pth').build()
