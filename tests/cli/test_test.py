import pickle
import subprocess
import sys

import torch
from helpers import REPO, printed_scores
from PIL import Image

from lct_mm.checkpoints.io import read_checkpoint


def test_the_script_scores_and_writes_predictions_and_pictures(trained, first_run):
    command = [sys.executable, REPO / 'tools/test.py', trained.config, trained.last]
    command += [*trained.flags(), '--out', 'new/found.pkl', '--show-dir', 'shown']
    result = subprocess.run(command, capture_output=True, text=True, cwd=trained.root)
    assert (result.returncode, result.stderr) == (0, '')
    assert printed_scores(result.stdout) == printed_scores(first_run[1].out) != []
    found = pickle.loads((trained.root / 'new/found.pkl').read_bytes())
    assert [len(each['pred_instances']['scores']) for each in found] == [5, 5, 5]
    assert [Image.open(path).size for path in trained.root.glob('shown/*.jpg')] == [(512, 256)] * 3


def test_a_bad_out_is_refused_before_the_work(trained):
    assert trained.test(trained.last, '--out', 'found.json').refused('.pkl').out == ''


def test_a_checkpoint_without_the_head_is_refused(trained):
    state = read_checkpoint(trained.last)['state_dict']
    torch.save({key: state[key] for key in state if key.startswith('backbone.')}, trained.last)
    trained.test(trained.last).refused('lacks neck.')


def test_a_checkpoint_of_other_classes_is_refused(trained):
    checkpoint = read_checkpoint(trained.last)
    checkpoint['meta']['dataset_meta']['classes'] = ('cat', 'dog', 'owl')
    torch.save(checkpoint, trained.last)
    trained.test(trained.last).refused('cat, dog, owl', 'circle')


def test_pictures_replace_only_earlier_pictures(trained):
    trained.test(trained.last, '--show-dir', trained.data / 'train2017').refused('new folder')
    for _ in range(2):
        trained.test(trained.last, '--show-dir', trained.root / 'shown').ok()
