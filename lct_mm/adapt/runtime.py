"""Makes a written config import this package, and state how it is run."""

from ..common.config_tree import SPLITS
from ..common.defaults import IMAGE_BACKEND
from ..configuration.editor import ConfigEditor
from ..configuration.stated_settings import OUR_SETTINGS, is_loading_step


def state_runtime(editor: ConfigEditor) -> None:
    """Add the import, our image decoder and our settings. What the config states already stays."""
    imports = editor.get(('custom_imports', 'imports')) or []
    imports = [imports] if isinstance(imports, str) else list(imports)
    if 'lct_mm' not in imports:
        # First, since the others may import models that need our repairs.
        editor.set(('custom_imports', 'imports'), ['lct_mm', *imports], 'it registers our types')
    for name, (value, reason) in OUR_SETTINGS.items():
        if name not in editor.cfg:
            editor.set((name,), value, reason)
    for part in (*(f'{split}_dataloader' for split in SPLITS), 'custom_hooks'):
        for path, step in list(editor.nodes((part,))):
            if is_loading_step(step) and 'imdecode_backend' not in step:
                editor.set((*path, 'imdecode_backend'), IMAGE_BACKEND, 'as a viewer shows them')
