import pytest

from lct_mm.common.errors import InputError, as_input_error


def test_a_bug_of_ours_is_not_reported_as_the_users_mistake(project, monkeypatch):
    monkeypatch.setattr('lct_mm.models.layers.blocks.FFN_RATIO', None)
    with pytest.raises(TypeError, match='NoneType'):
        project.train()


def test_only_the_expected_errors_become_input_errors():
    with pytest.raises(InputError, match='Mend it'), as_input_error(KeyError, 'Bad', 'Mend it.'):
        raise KeyError(1)
    with pytest.raises(ZeroDivisionError), as_input_error(KeyError, 'Bad', 'Mend it.'):
        raise ZeroDivisionError
