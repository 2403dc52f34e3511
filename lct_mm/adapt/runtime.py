"""Makes a written config import this package, and state the settings that it runs with."""

from ..common.config_tree import SPLITS
from ..common.defaults import IMAGE_BACKEND
from ..configuration.editor import ConfigEditor
from ..configuration.stated_settings import OUR_SETTINGS, is_loading_step


def add_runtime_settings(editor: ConfigEditor) -> None:
    """Add the import of ``lct_mm``, our image decoder and ``OUR_SETTINGS`` to a config.

    A decoder or setting that the config already states is kept.
    """
    imports = editor.get(('custom_imports', 'imports')) or []
    imports = [imports] if isinstance(imports, str) else list(imports)
    if 'lct_mm' not in imports:
        # lct_mm comes first, because the other imports may load models that need its repairs.
        editor.set(('custom_imports', 'imports'), ['lct_mm', *imports], 'it registers our types')
    for name, (value, reason) in OUR_SETTINGS.items():
        if name not in editor.cfg:
            editor.set((name,), value, reason)
    for part in (*(f'{split}_dataloader' for split in SPLITS), 'custom_hooks'):
        for path, step in list(editor.nodes((part,))):
            if is_loading_step(step) and 'imdecode_backend' not in step:
                reason = 'images are decoded as an image viewer shows them'
                editor.set((*path, 'imdecode_backend'), IMAGE_BACKEND, reason)
