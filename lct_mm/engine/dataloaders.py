"""Builds and checks data loaders."""

import multiprocessing
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any

from mmengine.runner import Runner
from torch.utils.data import DataLoader

from ..common.errors import InputError, library_errors
from ..common.process import usable_cores
from ..datasets import checks
from ..datasets.transforms import speed_up_pipelines
from .packed_batches import PackingCollate

#: Each worker holds a copy of the annotations, so more would cost much memory for little gain.
MAX_WORKERS = 16

NO_IMAGES_MESSAGE = (
    'The {} set has no usable image. Check that its annotations list images, and that a training '
    "set's images have labels of the config's classes: those without are left out."
)


def tune_for_gpu(loader_cfg: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of a loader's config with pinned memory and more workers, to keep a GPU busy.

    The workers are raised to all the cores but two, up to ``MAX_WORKERS``. A loader that has no
    workers gets none.
    """
    workers = loader_cfg.get('num_workers', 0)
    if workers:
        workers = max(workers, min(usable_cores() - 2, MAX_WORKERS))
    return {**loader_cfg, 'num_workers': workers, 'pin_memory': True}


class _SpawnedWorker(SpawnProcess):
    """A data worker that imports lct_mm before it unpickles the dataset.

    A spawned interpreter has to import this class, which also applies the library repairs.
    """


class _SpawnContext(SpawnContext):
    """The multiprocessing context that starts each worker as a :class:`_SpawnedWorker`."""

    Process = _SpawnedWorker


def build_loader(
    loader_cfg: dict[str, Any], training: bool, fast: bool = False, **seeding: Any
) -> DataLoader:
    """Build and check a data loader.

    Args:
        loader_cfg: The loader's config.
        training: Whether the loader is for training, where a few unreadable images are skipped.
        fast: Allow the speed-ups that change pixels or random draws: the faster augmentations,
            and no more workers than cores.
        **seeding: The ``seed`` and ``diff_rank_seed`` of mmengine's ``build_dataloader``.
    """
    name = 'training' if training else 'evaluation'
    with library_errors(
        f'The {name} set cannot be loaded', 'Check its annotations and its config.'
    ):
        workers = loader_cfg.get('num_workers', 0)
        if fast or not training:
            workers = min(workers, usable_cores())
        persistent = loader_cfg.get('persistent_workers', False) and workers > 0
        loader_cfg = {**loader_cfg, 'num_workers': workers, 'persistent_workers': persistent}
        checks.check_categories(loader_cfg['dataset'])
        try:
            loader = Runner.build_dataloader(loader_cfg, **seeding)
        except ValueError as error:
            if 'at least one array' in str(error):  # This is mmengine's error for an empty dataset.
                raise InputError(NO_IMAGES_MESSAGE.format(name)) from error
            raise
    images = len(loader.dataset)
    if not images:
        raise InputError(NO_IMAGES_MESSAGE.format(name))
    if not len(loader):
        raise InputError(
            f'The {name} set has {images} images, less than one batch, and drop_last would leave '
            'no step. Lower batch_size, or set drop_last=False.'
        )
    checks.guard_images(loader.dataset, training)
    speed_up_pipelines(loader.dataset, same_pixels=not fast)
    if workers:
        loader.collate_fn = PackingCollate(loader.collate_fn)
        if not loader.multiprocessing_context and multiprocessing.get_start_method() != 'fork':
            loader.multiprocessing_context = _SpawnContext()
    return loader
