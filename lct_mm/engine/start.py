"""What happens just before the first step."""

from mmengine.device import get_device
from mmengine.hooks import Hook
from mmengine.runner import EpochBasedTrainLoop, Runner

from ..errors import InputError


class StartHook(Hook):
    """Says what is about to run, and scores a resumed checkpoint if it was due a score.

    A checkpoint is saved before its validation, so a kill may have come between the two.
    """

    def before_train(self, runner: Runner) -> None:
        loop = runner.train_loop
        if runner.max_iters < 1:
            raise InputError('There is no step to take. Raise train_cfg.max_epochs or max_iters.')
        batch = loop.dataloader.batch_sampler.batch_size * runner.world_size
        runner.logger.info(
            f'Training on {get_device()}: {len(loop.dataloader.dataset):,} images, {batch} a step, '
            f'{runner.max_iters:,} steps. The log is {runner.logger.log_file}'
        )
        if runner.iter > 0 and runner.val_loop is not None:
            done = runner.epoch if isinstance(loop, EpochBasedTrainLoop) else runner.iter
            due = done >= loop.val_begin and done % loop.val_interval == 0
            if due or runner.iter >= runner.max_iters:
                runner.val_loop.run()
