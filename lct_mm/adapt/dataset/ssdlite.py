"""Tunes the paper's SSDLite for a short run from pretrained weights on a user's dataset."""

from ...configuration.editor import ConfigEditor
from ...configuration.reading import paper_config, uses_lct_runner
from ...tasks import DETECTION

#: Each setting's path under ``model``, its value for a short run, and the reason.
SHORT_RUN_SETTINGS = (
    (('backbone', 'frozen_stages'), 1, 'these layers cost a third of a step, and change little'),
    (('backbone', 'drop_path_rate'), 0.0, 'a short run learns too little to overfit'),
    (('neck', 'init_cfg'), None, "PyTorch's own initialisation learns sooner"),
    (('bbox_head', 'init_cfg'), dict(type='LcTSSDInit'), 'every anchor starts as background'),
)


def is_lct_ssdlite(editor: ConfigEditor) -> bool:
    """Return True for a shipped SSDLite config, or a child of one, with an LcT backbone."""
    return (
        uses_lct_runner(editor.cfg)
        and editor.get(('model', 'bbox_head', 'type')) == 'SSDHead'
        and editor.get(('model', 'backbone', 'type')) in ('LcT', 'FocusLcT')
    )


def use_short_run_settings(editor: ConfigEditor) -> None:
    """Apply ``SHORT_RUN_SETTINGS``, and keep the anchors from shrinking with the input.

    Only a setting that still has the paper's value is changed, so the user's own values are kept.
    """
    paper = paper_config(DETECTION).model
    for (part, name), value, reason in SHORT_RUN_SETTINGS:
        if editor.get(('model', part, name)) == paper[part].get(name):
            editor.set(('model', part, name), value, reason)
    editor.set(('shrink_anchors',), False, 'large objects then fall to the trained stages')
