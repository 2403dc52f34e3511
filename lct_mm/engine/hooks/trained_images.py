"""Records in each checkpoint which images it was trained on, and warns if they are scored."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...checkpoints.io import read_checkpoint
from ...common.config_tree import leaf_datasets
from ...common.errors import abbreviate
from ...datasets import LcTDataset
from ...teaching.dataset import TaughtDataset
from ...upstream.load_state_dict import KEY

#: The metadata key for the digests of the training images' contents, separated by spaces.
TRAINED_ON = 'trained_on'


class TrainedImagesHook(Hook):
    """Warns if a validation or test split holds images that the model was trained on.

    The training images' digests are saved in each checkpoint, and carry over to a run that starts
    from it. This works only for an ``LcTDataset``, because other datasets have no digests.
    """

    def __init__(self) -> None:
        self.digests: set[str] = set()

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        """Remember the images that the checkpoint was trained on."""
        self._add_checkpoint_digests(checkpoint)

    def before_train(self, runner: Runner) -> None:
        """Warn if the starting weights know a validation image, and add the training images."""
        training_digests = {
            digest for digest, _ in _digests_and_paths(runner.train_dataloader.dataset)
        }
        if (
            training_digests
            and not runner.resumed_from
            and (pretrained := runner.cfg.get('load_from'))
        ):
            self._add_checkpoint_digests(read_checkpoint(pretrained))
        if runner.val_loop is not None:
            self._warn_of_overlap(runner, runner.val_dataloader.dataset)
        self.digests |= training_digests

    def before_test(self, runner: Runner) -> None:
        """Warn if the checkpoint was trained on any test image."""
        self._warn_of_overlap(runner, runner.test_dataloader.dataset)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        """Write the training images' digests into the checkpoint's metadata."""
        if self.digests:
            checkpoint['meta'][KEY][TRAINED_ON] = ' '.join(sorted(self.digests))

    def _add_checkpoint_digests(self, checkpoint: Mapping[str, Any]) -> None:
        """Remember the digests of the images that a checkpoint was trained on."""
        stored = checkpoint.get('meta', {}).get(KEY, {})
        self.digests.update(str(stored.get(TRAINED_ON, '')).split())

    def _warn_of_overlap(self, runner: Runner, dataset: Any) -> None:
        """Log a warning if the model was trained on any of the dataset's images."""
        images = list(_digests_and_paths(dataset)) if self.digests else []
        if seen := [Path(path).name for digest, path in images if digest in self.digests]:
            runner.logger.warning(
                f'The checkpoint was trained on {len(seen):,} of the {len(images):,} images that '
                f'are scored ({abbreviate(seen)}), so the scores are too high.'
            )


def _digests_and_paths(dataset: Any) -> Iterator[tuple[str, str]]:
    """Yield the digest and path of each image, from the parts of a dataset that have digests."""
    for source in leaf_datasets(dataset):
        if isinstance(source, LcTDataset | TaughtDataset):
            for info in map(source.get_data_info, range(len(source))):
                yield info['digest'], info['img_path']
