import logging

from mmengine.logging import print_log

from lct_mm.common import console


def test_a_warning_is_shown_after_one_was_silenced(capsys):
    with console.quiet():
        with console.silence():
            print_log('first', 'current', logging.WARNING)
        print_log('second', 'current', logging.WARNING)
    assert capsys.readouterr().err == 'warning: second\n'
