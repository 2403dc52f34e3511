"""A checkpoint knows which images it has learned from, and says so when they are scored."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...checkpoints.io import read_checkpoint
from ...common.config_tree import sources
from ...common.errors import abbreviate
from ...datasets import LcTDataset
from ...teaching.dataset import TaughtDataset
from ...upstream.load_state_dict import KEY

#: In the metadata: the digests of the images' contents, with spaces between.
FIELD = 'trained_on'


class TrainedImagesHook(Hook):
    """Only an ``LcTDataset`` knows its images' digests."""

    def __init__(self) -> None:
        self.digests: set[str] = set()

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self._add(checkpoint)

    def before_train(self, runner: Runner) -> None:
        own = {digest for digest, _ in _images(runner.train_dataloader.dataset)}
        if own and not runner.resumed_from and (start := runner.cfg.get('load_from')):
            self._add(read_checkpoint(start))
        if runner.val_loop is not None:
            self._warn(runner, runner.val_dataloader.dataset)
        self.digests |= own

    def before_test(self, runner: Runner) -> None:
        self._warn(runner, runner.test_dataloader.dataset)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if self.digests:
            checkpoint['meta'][KEY][FIELD] = ' '.join(sorted(self.digests))

    def _add(self, checkpoint: Mapping[str, Any]) -> None:
        self.digests.update(str(checkpoint.get('meta', {}).get(KEY, {}).get(FIELD, '')).split())

    def _warn(self, runner: Runner, dataset: Any) -> None:
        images = list(_images(dataset)) if self.digests else []
        if seen := [Path(path).name for digest, path in images if digest in self.digests]:
            runner.logger.warning(
                f'The checkpoint was trained on {len(seen):,} of the {len(images):,} images that '
                f'are scored ({abbreviate(seen)}), so the scores are too high.'
            )


def _images(dataset: Any) -> Iterator[tuple[str, str]]:
    for source in sources(dataset):
        if isinstance(source, LcTDataset | TaughtDataset):
            for info in map(source.get_data_info, range(len(source))):
                yield info['digest'], info['img_path']
