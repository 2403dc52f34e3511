import json
import re
import shutil

import numpy as np
import pytest
import torch
from data_helpers import picture, write
from helpers import edit_json
from mmengine import Config
from mmengine.evaluator import Evaluator
from mmengine.registry import DATASETS, init_default_scope
from PIL import Image, ImageFilter

from lct_mm import adapt_config
from lct_mm.checkpoints.io import read_checkpoint

ODD_NAMES = ["it's", 'a\\b "c"', '{{ fileDirname }} $x$']


def rates(checkpoint):
    return read_checkpoint(checkpoint)['message_hub']['log_scalars']['train/lr'].data[0]


def test_coco_with_own_classes_trains_scores_and_predicts(project, cli):
    def rename(content):
        for entry in content['annotations']:
            entry['category_id'] = {1: 5, 2: 0, 3: 2}[entry['category_id']]
        content['categories'] = [
            dict(id=i, name=n) for i, n in zip((5, 0, 2), ODD_NAMES, strict=True)
        ]

    for split in ('train', 'val'):
        edit_json(project.labels(split), rename)
    project.extend_config("model['bbox_head']['num_classes'] = 80")
    new = project.root / 'new.py'
    out = cli('new', project.config, '--data', project.data, '-o', new).ok().out
    assert '5 training and 3 validation images' in out
    assert Image.open(project.root / 'new_contact_sheet.png').width > 500
    cfg = Config.fromfile(new)
    assert cfg.classes == (ODD_NAMES[1], ODD_NAMES[2], ODD_NAMES[0])
    assert cfg.model.bbox_head.num_classes == 3
    cli('new', project.config, '--data', project.data, '-o', new).refused('exists')

    project.config = new
    assert 'coco/bbox_mAP' in project.train('--epochs', 3).ok().out
    assert list(project.work.glob('best_coco_bbox_mAP_epoch_*'))
    assert Config.fromfile(project.work / 'new.py').classes == cfg.classes
    history = rates(project.work / 'epoch_3.pth')
    assert history.max() == pytest.approx(cfg.optim_wrapper.optimizer.lr)
    assert history[-1] < history.max() / 5
    project.predict(project.work / 'epoch_3.pth', project.images('val')[0]).ok()


def test_an_ignore_label_is_stated_once_and_a_perfect_prediction_scores_100(
    project_of, cli, tmp_path
):
    project, data = project_of('voc'), tmp_path / 'mine'
    for folder in ('images', 'masks'):
        (data / folder).mkdir(parents=True)
    for index in range(6):
        pixels = np.random.default_rng(index).choice(np.uint8([0, 1, 2, 11]), (40, 50))
        Image.fromarray(pixels).save(data / f'masks/{index}.png')
        Image.fromarray(pixels * 20).save(data / f'images/{index}.jpg')
    new = project.root / 'new.py'
    cli('new', project.config, '--data', data, '-o', new, '--ignore-label', 11).ok()
    assert len(re.findall(r'\b11\b', new.read_text().replace(str(data), ''))) == 1

    cfg = Config.fromfile(new)
    init_default_scope('mmseg')
    dataset, evaluator = DATASETS.build(cfg.test_dataloader.dataset), Evaluator(cfg.test_evaluator)
    evaluator.dataset_meta = dataset.metainfo
    sample = dataset[0]['data_samples']
    truth = np.array(Image.open(sample.seg_map_path))
    sample.pred_sem_seg = type(sample.gt_sem_seg)(data=torch.from_numpy(truth % 11)[None].long())
    evaluator.process([sample])
    assert evaluator.evaluate(1)['mIoU'] == 100

    project.config, project.data = new, data
    assert 'mIoU' in project.train('--epochs', 1).ok().out


def test_class_folders_start_gently_from_trained_weights(project_of, finished, cli):
    project, checkpoint = project_of('cls'), finished('det')[0].last
    new = ('new', project.config, '--data', project.data / 'train', '-o')
    assert 'seeded split' in cli(*new, project.root / 'a.py').ok().out
    cli(*new, project.root / 'b.py', '--pretrained', checkpoint).ok()
    scratch, tuned = (Config.fromfile(project.root / name) for name in ('a.py', 'b.py'))
    assert tuned.optim_wrapper.optimizer.lr < scratch.optim_wrapper.optimizer.lr
    flags = ('--work-dir', project.work, '--epochs', 1)
    assert 'Loaded the whole backbone' in cli('train', project.root / 'b.py', *flags).ok().out


def test_mask_r_cnn_on_own_data_is_two_commands(project, cli):
    adapted, new = project.root / 'adapted.py', project.root / 'new.py'
    adapt_config('mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py', 'lct_tiny', adapted)
    cli('new', adapted, '--data', project.data, '-o', new).ok()
    few = ['model.train_cfg.rcnn.sampler.num=8', 'model.test_cfg.rpn.max_per_img=8']
    project.config = new
    out = project.train('--epochs', 1, '--image-size', 64, options=few).ok().out
    assert 'coco/segm_mAP' in out

    edit_json(
        project.labels('train'), lambda content: content['annotations'][0].pop('segmentation')
    )
    cli('new', adapted, '--data', project.data, '-o', new, '--overwrite').refused('only a box')


def test_faulty_data_gets_its_report_and_no_config(project, cli):
    broken, missing = project.images('train')[:2]
    broken.write_bytes(b'')
    missing.unlink()
    new = project.root / 'new.py'
    result = cli('new', project.config, '--data', project.data, '-o', new)
    result.refused('missing', missing.name)
    assert f'{broken.name} is empty' in result.out
    assert not new.exists()
    result = cli('new', project.config, '--data', project.data, '-o', new, '--skip-faulty')
    assert missing.name in result.ok().out
    dataset = Config.fromfile(new).train_dataloader.dataset
    assert len(DATASETS.build(dict(dataset, pipeline=[]))) == 3


def test_crowds_alone_would_teach_nothing(project, cli):
    edit_json(
        project.labels('train'), lambda c: [each.update(iscrowd=1) for each in c['annotations']]
    )
    cli('new', project.config, '--data', project.data, '-o', project.root / 'a.py').refused(
        'iscrowd'
    )


def test_each_split_is_scored_whole_and_trained_images_are_named(project_of, cli, tmp_path):
    project, data, new = project_of('cls'), tmp_path / 'mine', tmp_path / 'own' / 'new.py'
    for index in range(16):
        picture(data / ('train' if index < 10 else 'test') / 'ab'[index % 2] / f'{index}.jpg')
    out = cli('new', project.config, '--data', data, '-o', new).ok().out
    assert re.search(r'val +2 from a seeded split.*\n +test +6 from test/', out)
    cli('train', new, '--work-dir', project.work, '--epochs', 1).ok()

    def scored(*flags):
        result = cli('test', project.work / 'epoch_1.pth', '--work-dir', tmp_path, *flags).ok()
        seen = re.search(
            r'(?:was trained on (?=\d+ of)|(?=\d+ images were trained on))(\d+)', result.out
        )
        return int(re.search(r'Scoring (\d+) images', result.out)[1]), seen and int(seen[1])

    assert scored('--split', 'test') == (6, None)
    assert scored('--data-root', shutil.copytree(data / 'test', tmp_path / 'later')) == (6, None)
    for path in list(data.glob('train/*/*')):
        path.rename(path.with_stem(f'renamed {path.stem}'))
    assert scored('--data-root', data) == (2, None)
    assert scored('--split', 'all') == (16, 8)

    new.with_name('new_splits.json').unlink()
    cli('train', new, '--work-dir', tmp_path / 'again').refused('new_splits.json', 'missing')


def test_polygons_train_a_segmenter_and_dense_boxes_raise_the_caps(project_of, cli, tmp_path):
    grid = [(x / 20, y / 10) for x in range(20) for y in range(10)]
    rows = [f'0 {x} {y} {x + 0.04} {y} {x + 0.04} {y + 0.08} {x} {y + 0.08}' for x, y in grid]
    for index in range(5):
        picture(tmp_path / f'mine/images/{index}.jpg', (80, 64))
        write(tmp_path / f'mine/labels/{index}.txt', '\n'.join(rows))
    for task in ('det', 'voc'):
        project = project_of(task)
        new = ('new', project.config, '--data', tmp_path / 'mine', '--classes', '圆')
        cli(*new, '-o', tmp_path / f'{task}.py').ok()
    cfg = Config.fromfile(tmp_path / 'det.py')
    assert cfg.model.test_cfg.max_per_img == cfg.val_evaluator.proposal_nums[-1] == 300
    assert Config.fromfile(tmp_path / 'voc.py').classes == ('background', '圆')
    flags = ('--work-dir', project.work, '--epochs', 1)
    assert 'mIoU' in cli('train', tmp_path / 'voc.py', *flags).ok().out


def test_a_folder_that_is_not_understood_is_asked_about(project_of, cli):
    project = project_of('cls')
    (project.data / 'val').rename(project.data / 'later')
    new = ('new', project.config, '--data', project.data, '-o', project.root / 'new.py')
    cli(*new).refused('later', '--val')
    cli(*new, '--val', 'laterr').refused('no laterr')
    assert '5 from --val later' in cli(*new, '--val', 'later').ok().out


@pytest.mark.parametrize(('suffix', 'blur'), [('jpg', 0), ('tif', 1)])
def test_grey_edges_of_a_mask_are_no_classes(suffix, blur, project_of, cli, tmp_path):
    truth, data, new = np.zeros((60, 80), np.uint8), tmp_path / 'mine', tmp_path / 'new.py'
    rows, columns = np.indices(truth.shape)
    truth[np.hypot(rows - 30, columns - 25) < 17] = 1

    def save(index, pixels):
        picture(data / f'images/{index}.jpg', (80, 60))
        (data / 'masks').mkdir(exist_ok=True)
        mask = Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(blur))
        mask.save(data / f'masks/{index}.{suffix}')

    for index in range(5):
        save(index, truth * 255)
    command = ('new', project_of('voc').config, '--data', data, '-o', new, '--overwrite')
    assert '5 masks are black and white with grey edges' in cli(*command).ok().out
    init_default_scope('mmseg')
    dataset = DATASETS.build(Config.fromfile(new).val_dataloader.dataset)
    assert len(dataset.metainfo['classes']) == 2
    assert (dataset[0]['data_samples'].gt_sem_seg.data[0].numpy() == truth).mean() > 0.995

    save(0, np.where(columns > 60, 100, truth * 255).astype(np.uint8))  # a third class, perhaps
    cli(*command).refused('--mask-threshold 128')
    cli(*command, '--mask-threshold', 60).ok()
    assert Config.fromfile(new).mask_threshold == 60


def test_another_folder_is_scored_less_its_training_images_with_classes_by_name(
    project_of, cli, tmp_path
):
    data, other, work = (tmp_path / name for name in ('mine', 'other/valid', 'work'))
    for root, names in ((data, '[cat, dog]'), (other, '[dog, cat]')):
        for index in range(10):
            picture(root / f'images/{index}.png', (64, 64))
            write(root / f'labels/{index}.txt', f'{index % 2 if root is data else 0} .5 .5 .5 .5')
        write(tmp_path / root.relative_to(tmp_path).parts[0] / 'data.yaml', f'names: {names}')
    cli('new', project_of('det').config, '--data', data, '-o', tmp_path / 'new.py').ok()
    cli('train', tmp_path / 'new.py', '--work-dir', work, '--epochs', 1).ok()
    record = json.loads((tmp_path / 'new_splits.json').read_text())
    first, second, *_ = (data / record['files'][digest] for digest in record['train'])
    shutil.copy(first, other / 'images/0.png')
    Image.open(second).save(other / 'images/1.png', compress_level=1)

    out = cli('test', work, '--data-root', other).ok().out
    assert 'Scoring 8 images' in out
    assert '2 images were trained on' in out
    assert re.search(r'dog +8 ', out)
    write(other / 'labels/2.xml', '<annotation><object>')
    cli('test', work, '--data-root', other).refused('2.xml')
    cli('test', work, '--data-root', other, '--format', 'yolo').ok()

    shutil.copytree(data / 'images', exported := tmp_path / 'exported')
    shape = dict(label='cat', points=[[1, 2], [8, 9]], shape_type='rectangle')
    for index in range(10):
        write(exported / f'{index}.json', json.dumps(dict(shapes=[shape])))
    assert 'Scoring 2 images' in cli('test', work, '--data-root', exported).ok().out
