import shutil
import subprocess
import sys
from pathlib import Path

import mmseg
import numpy as np
import pytest
import torch
from helpers import snapshot
from mmengine.registry import init_default_scope
from mmseg.datasets import PascalVOCDataset
from mmseg.evaluation import IoUMetric
from PIL import Image
from scipy.io import loadmat

from lct_mm.configuration.overrides import load_config
from lct_mm.datasets import LcTVOCAugDataset
from lct_mm.datasets.synthetic.layouts import write_voc_and_sbd
from lct_mm.datasets.voc_aug import LISTS, read_ids, training_ids


@pytest.fixture
def downloads(tmp_path):
    """Ids 0 and 1 are VOC's for training, 8 to 10 its validation, and SBD lists them all."""
    write_voc_and_sbd(tmp_path / 'downloads', train=8, val=3)
    return tmp_path / 'downloads'


def prepare(cli, downloads, *flags):
    out = ['--out-dir', downloads.parent / 'out']
    return cli('prepare', 'voc-aug', downloads / 'VOCdevkit', downloads, *out, *flags)


def masks(root, split='trainaug'):
    dataset = LcTVOCAugDataset(str(root), split)
    paths = (Path(dataset.get_data_info(i)['seg_map_path']) for i in range(len(dataset)))
    return {int(path.stem[-6:]): path for path in paths}


def test_the_full_lists_give_the_10582_ids(sample_data):
    lists = {path.stem: read_ids(path) for path in (sample_data / 'voc_full_lists').glob('*.txt')}
    sources = (lists[name] for name in ('voc2012_segmentation_train', 'sbd_train', 'sbd_val'))
    ids = training_ids(*sources, val=lists['voc2012_segmentation_val'])
    assert len(ids) == 10_582
    assert set(ids) == set(lists['trainaug'])


def test_the_real_sets_with_an_empty_list(cli, sample_data, tmp_path):
    sources = sample_data / 'voc', sample_data / 'sbd'
    assert '62 training' in cli('prepare', 'voc-aug', *sources, '--out-dir', tmp_path).ok().out
    mat = loadmat(
        sample_data / 'sbd/benchmark_RELEASE/dataset/cls/2008_000051.mat', simplify_cells=True
    )
    converted = np.asarray(Image.open(tmp_path / 'SegmentationClassAug/2008_000051.png'))
    assert converted.any()
    assert (converted == mat['GTcls']['Segmentation']).all()


def test_validation_is_never_trained_on_and_the_originals_are_untouched(cli, downloads):
    for path in downloads.rglob('*.txt'):  # as Notepad saves them
        path.write_bytes(b'\xef\xbb\xbf' + path.read_bytes().replace(b'\n', b'\r\n') + b'\r\n')
    before = snapshot(downloads)
    prepare(cli, downloads, '--workers', 2).ok()
    assert snapshot(downloads) == before
    found = masks(downloads.parent / 'out')
    folders = ['SegmentationClass'] * 2 + ['SegmentationClassAug'] * 6
    assert {id_: path.parent.name for id_, path in found.items()} == dict(enumerate(folders))
    assert all(path.is_file() for path in found.values())


def test_a_stopped_run_is_not_usable_and_goes_on_where_it_was(cli, downloads):
    source = downloads / 'benchmark_RELEASE/dataset/cls/2008_000005.mat'
    whole = source.read_bytes()
    source.write_bytes(whole[:200])
    prepare(cli, downloads, '--workers', 1).refused(source.name)
    assert not (downloads.parent / 'out' / LISTS / 'trainaug.txt').exists()
    source.write_bytes(whole)
    assert '(3 masks converted now)' in prepare(cli, downloads).ok().out
    assert '(0 masks converted now)' in prepare(cli, downloads).ok().out


def test_bad_sources_and_targets(cli, downloads):
    cli('prepare', 'voc-aug', downloads / 'nope').refused('is not VOC 2012')
    prepare(cli, downloads, '--out-dir', downloads / 'VOCdevkit/VOC2012').refused('new folder')
    (downloads / 'VOCdevkit/VOC2012/JPEGImages/2008_000004.jpg').unlink()
    prepare(cli, downloads).refused('2008_000004.jpg')
    assert not (downloads.parent / 'out').exists()


def test_a_set_from_mmsegs_converter_is_read_as_it_is(cli, downloads):
    prepare(cli, downloads).ok()
    converter = (
        Path(mmseg.__file__).parent / '.mim/tools/dataset_converters/voc_aug.py'
    ).read_text()
    folders = downloads / 'VOCdevkit', downloads / 'benchmark_RELEASE'
    (script := downloads.parent / 'convert.py').write_text(converter.replace('10582', '8'))
    subprocess.run([sys.executable, script, *folders], check=True, capture_output=True)
    ours, theirs = masks(downloads.parent / 'out'), masks(downloads / 'VOCdevkit/VOC2012')
    assert ours.keys() == theirs.keys()
    for id_, path in ours.items():
        assert np.array_equal(Image.open(path), Image.open(theirs[id_]))


def test_an_unprepared_set_names_the_command(project_of):
    project = project_of('voc')
    shutil.rmtree(project.data)
    project.train('--from-scratch').refused('lct-mm prepare voc-aug')


def test_a_palette_mask_keeps_its_values_and_size_and_scores_100_against_itself(downloads):
    voc, labels = downloads / 'VOCdevkit/VOC2012', np.zeros((375, 500), np.uint8)
    labels[:100], labels[100:200], labels[200:210] = 15, 20, 255
    mask = Image.fromarray(labels)
    mask.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    mask.save(voc / 'SegmentationClass/2008_000008.png')
    Image.new('RGB', mask.size).save(voc / 'JPEGImages/2008_000008.jpg')

    init_default_scope('mmseg')
    pipeline = load_config('deeplabv3_lct_tiny_vocaug').test_dataloader.dataset.pipeline
    dataset = LcTVOCAugDataset(str(voc), 'val', pipeline=pipeline)
    assert dataset[0]['inputs'].shape == (3, 512, 512)
    truth = dataset[0]['data_samples'].gt_sem_seg.data
    assert torch.equal(truth[0], torch.from_numpy(labels).long())
    metric = IoUMetric()
    metric.dataset_meta = dataset.metainfo
    metric.process({}, [dict(pred_sem_seg=dict(data=truth), gt_sem_seg=dict(data=truth))])
    assert metric.evaluate(1)['mIoU'] == 100
    assert dataset.metainfo['palette'] == PascalVOCDataset.METAINFO['palette']
    assert dataset.metainfo['classes'] == PascalVOCDataset.METAINFO['classes']
