"""Chooses the weights that a config for a user's dataset starts from."""

from ...backbone_names import AUTO
from ...configuration.editor import ConfigEditor
from ...configuration.pretrained import default_weights, named_checkpoints
from ...configuration.reading import paper_config, uses_lct_runner
from ...errors import InputError
from ...tasks import CLASSIFICATION
from ..backbone.initialization import remove_weights
from .ssdlite import shipped_detector

BACKBONE = ('model', 'backbone')


def choose_weights(editor: ConfigEditor, pretrained: str | None, from_scratch: bool) -> str | None:
    """The checkpoint for the whole model, if any. The backbone's own goes into the config."""
    if pretrained and from_scratch:
        raise InputError('--pretrained and --from-scratch contradict each other. Give one.')
    if from_scratch:
        remove_weights(editor, 'it trains from scratch')
    if pretrained or from_scratch or editor.get(('load_from',)) or named_checkpoints(editor.cfg):
        return pretrained
    if not (name := default_weights(editor.get(BACKBONE))):
        return None
    preprocessor = paper_config(CLASSIFICATION).model.data_preprocessor
    if uses_lct_runner(editor.cfg) and editor.get(('model', 'data_preprocessor')) == preprocessor:
        return name  # a classifier's neck is pretrained too
    if detector := shipped_detector(editor, name):
        return detector
    editor.set((*BACKBONE, 'init_cfg'), dict(type='Pretrained', checkpoint=AUTO), 'the default')
    return None
