"""Exports whole models to ONNX, in fp32 and int8, and runs the exported files."""

from collections.abc import Sequence

from ..common.errors import InputError
from ..upstream import installed

ONNX_PACKAGES = ('onnx', 'onnxruntime', 'onnxscript')


def require_onnx(packages: Sequence[str] = ONNX_PACKAGES) -> None:
    """Raise an ``InputError`` that names any missing package, as after ``pip --no-deps``."""
    if missing := [name for name in packages if not installed(name)]:
        raise InputError(f'ONNX needs more packages. Run `pip install {" ".join(missing)}`.')
