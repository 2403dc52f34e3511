from PIL import Image

from lct_mm.engine.demo import run_demo


def test_the_demos_detector_learns_in_one_epoch(tmp_path):
    scores, picture = run_demo(tmp_path, {'train_cfg.max_epochs': 1})
    assert scores['coco/bbox_mAP_50'] >= 0.5
    assert Image.open(picture).size == (1024, 512)
