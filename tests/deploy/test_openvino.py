import json

import pytest
import torch
from torch.testing import assert_close

from lct_mm.configuration.dummy_data import dummy_batch
from lct_mm.deploy.openvino import import_openvino
from lct_mm.inference.loading import open_model
from lct_mm.tasks import DETECTION
from lct_mm.upstream import installed

pytestmark = pytest.mark.skipif(not installed('openvino'), reason='needs the openvino extra')


def test_a_detectors_files_give_its_scores_and_name_its_classes(first_run, cli, tmp_path):
    work, out = first_run[0].work, tmp_path / 'model.xml'
    cli('export', work, '-o', out).ok()
    assert sorted(path.name for path in tmp_path.iterdir()) == ['model.bin', 'model.xml']
    core = import_openvino().Core()
    model = core.read_model(out)
    assert json.loads(model.get_rt_info(['lct_mm', 'classes']).astype(str))[0] == 'circle'
    image = 255 * torch.rand(1, 3, 160, 160)
    found = core.compile_model(model, 'CPU', dict(INFERENCE_PRECISION_HINT='f32'))(image.numpy())
    network = open_model(work).build()
    batch = dummy_batch(DETECTION, network, 1, (160, 160))
    (expected,) = network.test_step(dict(batch, inputs=[image[0].flip(0)]))
    assert_close(
        torch.from_numpy(found['scores']), expected.pred_instances.scores, atol=1e-4, rtol=0
    )
    out.unlink()
    cli('export', work, '-o', out).refused('model.bin exists')
