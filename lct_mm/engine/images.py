"""Prepares an image without labels as a config's test pipeline would."""

from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config
from mmengine.dataset import Compose, pseudo_collate

from ..datasets.checks import sources
from ..errors import blame

PHOTO = (480, 640, 3)


class ImagePipeline:
    """Build it in the config's scope."""

    def __init__(self, cfg: Config) -> None:
        with blame("The config's test pipeline cannot be built", 'Correct it there.'):
            self.dataset = next(sources(cfg.test_dataloader.dataset))
            steps = [step for step in self.dataset.pipeline if 'Load' not in str(step['type'])]
            self.steps = Compose(steps)

    def __call__(self, image: np.ndarray, path: Path | str = '') -> dict[str, Any]:
        """A batch of one BGR image, for the model's preprocessor."""
        size = image.shape[:2]
        given = dict(img=image, img_path=str(path), img_id=0, img_shape=size, ori_shape=size)
        return pseudo_collate([self.steps(given)])

    def input_size(self, model: Any) -> tuple[int, int]:
        """The height and width at which the model sees an ordinary photo."""
        inputs = model.data_preprocessor(self(np.zeros(PHOTO, np.uint8)), False)['inputs']
        return inputs.shape[2], inputs.shape[3]
