import copy
import pickle

import pytest

from lct_mm.tasks import TASKS


@pytest.mark.parametrize('task', TASKS.values(), ids=TASKS)
def test_a_task_is_still_itself_in_a_spawned_worker_or_a_copied_dataset(task):
    assert pickle.loads(pickle.dumps(task)) is task
    assert copy.deepcopy(task) is task
