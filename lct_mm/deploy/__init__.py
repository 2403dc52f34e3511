"""ONNX files of whole models, in fp32 and int8."""

from collections.abc import Sequence

from ..common.errors import InputError
from ..upstream import installed

ONNX_PACKAGES = ('onnx', 'onnxruntime', 'onnxscript')


def require_onnx(packages: Sequence[str] = ONNX_PACKAGES) -> None:
    """Name the packages that an install with ``--no-deps`` has left out."""
    if missing := [name for name in packages if not installed(name)]:
        raise InputError(f'ONNX needs more packages. Run `pip install {" ".join(missing)}`.')
