"""Makes a written config import this package."""

from ..configuration.editor import ConfigEditor


def add_custom_import(editor: ConfigEditor) -> None:
    imports = editor.get(('custom_imports', 'imports')) or []
    imports = [imports] if isinstance(imports, str) else list(imports)
    if 'lct_mm' not in imports:
        # First, since the others may import models that need our repairs.
        editor.set(('custom_imports', 'imports'), ['lct_mm', *imports], 'it registers our types')
