from hypothesis import given
from hypothesis import strategies as st
from mmengine import Config

from lct_mm.configuration.literals import assignment

texts = st.text() | st.sampled_from(
    ['{{ fileDirname }}', '{{$HOME:x}}', '{{_base_.a}}', 'a\'\\"\n']
)
keys = texts.filter(lambda key: not key.startswith('_')) | st.sampled_from(['class', 'a', 'µ'])
values = st.recursive(
    texts | st.integers() | st.floats(allow_nan=False) | st.booleans() | st.none(),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner),
)


@given(values)
def test_mmengine_reads_back_the_same_value(tmp_path_factory, value):
    path = tmp_path_factory.mktemp('literal') / 'a.py'
    path.write_text(assignment('value', value), 'utf-8')
    assert Config.fromfile(path).to_dict()['value'] == value
