import functools
import gc
import http.server
import io
import os
import shutil
import threading
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import mmengine.runner.runner
import pytest
import torch
from helpers import MICRO_CONFIGS, Result
from hypothesis import settings
from mmengine.logging import MessageHub, MMLogger
from mmengine.registry import DefaultScope
from mmengine.visualization import Visualizer

from lct_mm.cli import main
from lct_mm.datasets.prepare_voc_aug import VOCAugPreparation
from lct_mm.datasets.synthetic.layouts import write_class_folders, write_coco, write_voc_and_sbd

settings.register_profile('seeded', derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile('seeded')

os.environ['OMP_NUM_THREADS'] = '1'  # the tests themselves run side by side
torch.set_num_threads(1)


def forget_runs():
    for singleton in (MMLogger, MessageHub, Visualizer, DefaultScope):
        singleton._instance_dict.clear()


def lct_mm(*arguments):
    """Run the command in this process, as if it were a new one."""
    forget_runs()
    out, err, code = io.StringIO(), io.StringIO(), 0
    with redirect_stdout(out), redirect_stderr(err):
        try:
            main([str(each) for each in arguments])
        except SystemExit as stop:
            code = stop.code
    return Result(code, out.getvalue(), err.getvalue())


@dataclass
class Project:
    """A user's folder: a config, a dataset and a work directory."""

    root: Path

    def __post_init__(self):
        self.config, self.data, self.work = (self.root / n for n in ('my.py', 'data', 'work'))
        self.last = self.work / 'epoch_2.pth'

    def flags(self, *options):
        cfg_options = ['--cfg-options', *options] if options else []
        return ['--data-root', self.data, '--work-dir', self.work, *cfg_options]

    def run(self, command, *arguments):
        return lct_mm(command, self.config, *arguments)

    def train(self, *flags, options=()):
        return lct_mm('train', self.config, *self.flags(*options), *flags)

    def test(self, checkpoint, *flags, options=()):
        return lct_mm('test', self.config, checkpoint, *self.flags(*options), *flags)

    def predict(self, checkpoint, *arguments):
        return lct_mm(
            'predict', self.config, checkpoint, '--out-dir', self.root / 'out', *arguments
        )

    def extend_config(self, text):
        self.config.write_text(self.config.read_text() + text + '\n')

    def labels(self, split):
        return self.data / 'annotations' / f'instances_{split}2017.json'

    def images(self, split):
        return sorted((self.data / f'{split}2017').iterdir())

    def checkpoints(self):
        return sorted(path.name for path in self.work.glob('epoch_*'))


def new_project(root, task='det'):
    project = Project(root)
    project.config.parent.mkdir(parents=True, exist_ok=True)
    project.config.write_text(MICRO_CONFIGS[task])
    if task == 'cls':
        write_class_folders(project.data, train=12, val=5)
    elif task == 'voc':
        write_voc_and_sbd(root / 'downloads', train=8, val=3)
        list(VOCAugPreparation(root / 'downloads', root / 'downloads', project.data).run(workers=1))
    else:
        write_coco(project.data, train=5, val=3)
    return project


@pytest.fixture(autouse=True, scope='session')
def _quick_runs(tmp_path_factory):
    """Take out of each micro run what is the same for all: most of its time."""
    gc.freeze()  # the libraries' millions of objects need no collecting
    with pytest.MonkeyPatch.context() as patch:
        for name in ('collect_env', 'get_git_hash'):
            module = mmengine.runner.runner
            patch.setattr(module, name, functools.cache(getattr(module, name)))
        patch.setattr('torch.utils.data._utils.MP_STATUS_CHECK_INTERVAL', 0.2)  # for dead workers
        patch.setattr(os, 'fsync', lambda _descriptor: None)
        for name in ('XDG_CACHE_HOME', 'XDG_DATA_HOME'):  # nothing is left in the user's folders
            patch.setenv(name, str(tmp_path_factory.mktemp(name)))
        yield


@pytest.fixture(autouse=True)
def _fresh_state():
    forget_runs()
    torch.manual_seed(0)


@pytest.fixture
def cli():
    return lct_mm


@pytest.fixture
def project(tmp_path):
    return new_project(tmp_path / 'a project é')


@pytest.fixture
def project_of(tmp_path):
    """Makes a project for 'cls', 'det', 'seg' (the COCO stage) or 'voc'."""
    return lambda task, name='': new_project(tmp_path / (task + name), task)


@pytest.fixture(scope='session')
def finished(tmp_path_factory):
    """Gives a task's finished run, to be read and not changed."""

    @functools.cache
    def run(task):
        project = new_project(tmp_path_factory.mktemp(task), task)
        return project, project.train().ok()

    return run


@pytest.fixture(scope='session')
def first_run(finished):
    return finished('det')


@pytest.fixture
def trained(first_run, tmp_path):
    """A copy of a project after two epochs. Its files still name the original's paths."""
    return Project(shutil.copytree(first_run[0].root, tmp_path / 'copy'))


@pytest.fixture
def sample_data():
    if not (folder := os.environ.get('LCT_SAMPLE_DATA')):
        pytest.skip('LCT_SAMPLE_DATA is not set')
    return Path(folder)


@pytest.fixture(scope='session')
def hub():
    """Skip a test that downloads a model, if the model hub cannot be reached."""
    huggingface_hub = pytest.importorskip('huggingface_hub')
    try:
        huggingface_hub.hf_hub_download(
            'timm/mobilenetv2_100.ra_in1k', 'config.json', force_download=True
        )
    except (OSError, ValueError) as error:  # with force_download, a failed request is a ValueError
        pytest.skip(f'the model hub cannot be reached ({type(error).__name__})')


@pytest.fixture
def url(tmp_path, monkeypatch):
    """Where a server on loopback offers ``weights.pth``."""
    path = tmp_path / 'weights.pth'
    monkeypatch.setenv('TORCH_HOME', str(path.parent / 'cache'))
    monkeypatch.setenv('no_proxy', '127.0.0.1')
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=path.parent)
    with http.server.HTTPServer(('127.0.0.1', 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f'http://127.0.0.1:{server.server_port}/{path.name}'
        server.shutdown()


@pytest.fixture
def graphs(monkeypatch):
    """The graphs that ``torch.compile`` captures. They run without the slow code generation."""
    captured, compile_with = [], torch.compile

    def backend(graph, inputs):
        captured.append(graph)
        return torch._dynamo.lookup_backend('aot_eager')(graph, inputs)

    def compile_quickly(function, mode, dynamic):
        return compile_with(function, backend=backend, dynamic=dynamic, fullgraph=True)

    torch.compiler.reset()
    monkeypatch.setattr(torch, 'compile', compile_quickly)
    return captured
