"""ONNX files of whole models, in fp32 and int8. They need the `export` extra."""

from collections.abc import Sequence

from ..errors import InputError
from ..upstream import installed


def require_onnx(packages: Sequence[str] = ('onnx', 'onnxruntime', 'onnxscript')) -> None:
    if missing := [name for name in packages if not installed(name)]:
        raise InputError(f'ONNX needs more packages. Run `pip install {" ".join(missing)}`.')
