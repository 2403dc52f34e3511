"""ONNX files of whole models, in fp32 and int8. They need the `export` extra."""

from ..errors import InputError
from ..upstream import installed


def require_onnx() -> None:
    if missing := [name for name in ('onnx', 'onnxruntime', 'onnxscript') if not installed(name)]:
        raise InputError(f'ONNX needs more packages. Run `pip install {" ".join(missing)}`.')
