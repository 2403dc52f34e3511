from dataclasses import replace

from PIL import Image

from lct_mm.apis.demo import STAGES, run_demo


def test_the_chain_hands_its_weights_on_and_draws_each_stage(tmp_path, capsys):
    short = [replace(stage, options={'train_cfg.max_epochs': 1}) for stage in STAGES]
    outcomes = list(run_demo(tmp_path, short, train=8, val=4))
    headlines = ['accuracy/top1', 'coco/bbox_mAP', 'mIoU', 'mIoU']
    for outcome, headline in zip(outcomes, headlines, strict=True):
        assert headline in outcome.scores
        assert Image.open(outcome.picture).getbbox()[2] == 1024
    out = capsys.readouterr().out
    assert out.count('Loaded the whole backbone') == 4
    assert 'from scratch' not in out
    assert 'segmenter_coco/epoch_1.pth; decode_head: loaded; auxiliary_head: loaded' in out


def test_the_detector_learns_from_scratch_in_one_epoch(tmp_path):
    (outcome,) = run_demo(tmp_path, [replace(STAGES[1], options={'train_cfg.max_epochs': 1})])
    assert outcome.scores['coco/bbox_mAP_50'] >= 0.5
