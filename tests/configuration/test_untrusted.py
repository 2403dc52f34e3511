import inspect

from lct_mm.configuration.untrusted import DATASET_KEYS
from lct_mm.datasets.custom.dataset import LcTDataset


def test_a_checkpoint_may_carry_every_argument_that_new_writes():
    arguments = set(inspect.signature(LcTDataset).parameters) - {'options'}
    assert arguments <= set(DATASET_KEYS)
