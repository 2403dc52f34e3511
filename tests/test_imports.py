"""`import lct_mm` registers everything, and yet each use imports only what it needs."""

import pytest
from helpers import python

import lct_mm
from lct_mm.common.backbone_names import SIZES
from lct_mm.models.arch import ARCHS


def test_help_and_flag_errors_import_no_library():
    result = python("""
import contextlib, sys
from lct_mm.cli import COMMANDS, main
for words in [['--help'], ['train', 'a.py', '--epochs', '0'], *([name, '-h'] for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main(words)
assert not {'torch', 'mmengine'} & set(sys.modules)
""")
    assert result.returncode == 0, result.stderr
    assert '--epochs' in result.stderr


@pytest.mark.parametrize('order', ['lct_mm, mmseg.registry', 'mmseg.registry, lct_mm'])
def test_types_are_registered_in_either_order_and_no_other_library_is_loaded(order):
    result = python(f"""
import sys, {order}
from mmengine.registry import RUNNERS
assert 'LcT' in mmseg.registry.MODELS.module_dict
assert RUNNERS.get('LcTRunner') is lct_mm.LcTRunner
assert not {{'mmdet', 'mmpretrain'}} & set(sys.modules)
""")
    assert result.returncode == 0, result.stderr


def test_every_public_name_resolves():
    assert all(getattr(lct_mm, name) for name in lct_mm.__all__)
    assert not hasattr(lct_mm, 'nothing')


def test_the_names_cover_every_size():
    assert tuple(ARCHS) == SIZES
