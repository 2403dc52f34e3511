"""Prepares an image without labels as a config's test pipeline would."""

from typing import Any

import numpy as np
from mmengine import Config
from mmengine.dataset import Compose, pseudo_collate

from ..common.config_tree import leaf_datasets
from ..common.errors import InputError, library_errors
from ..configuration.dummy_data import input_channels
from ..datasets.image_reader import ImageReader

#: The height and width of an ordinary photo.
TYPICAL_PHOTO_SIZE = (480, 640)


class ImagePipeline:
    """A config's test pipeline without its loading steps, for images that are already decoded.

    Build it while the config's registry scope is the default one.
    """

    def __init__(self, cfg: Config) -> None:
        loader = cfg.get('test_dataloader') or cfg.get('val_dataloader')
        if not loader:
            raise InputError(f'{cfg.filename} has no test_dataloader, with a pipeline. Add one.')
        self.dataset = next(leaf_datasets(loader['dataset']))
        steps = self.dataset.get('pipeline', [])
        loading = [step for step in steps if 'Load' in str(step['type'])]
        self.reader = ImageReader.from_pipeline(steps)
        self.to_float32 = any(step.get('to_float32') for step in loading)
        with library_errors("The config's test pipeline cannot be built", 'Correct it there.'):
            self.steps = Compose([step for step in steps if step not in loading])

    def __call__(self, image: np.ndarray) -> dict[str, Any]:
        """Return a batch that holds one decoded image, for the model's data preprocessor."""
        size = image.shape[:2]
        if self.to_float32:
            image = image.astype(np.float32)
        loaded = dict(img=image, img_path='', img_id=0, img_shape=size, ori_shape=size)
        return pseudo_collate([self.steps(loaded)])

    def input_size(self, model: Any) -> tuple[int, int]:
        """Return the height and width of the model's input for a typical 4:3 photo."""
        channels = 3 if self.reader.color_type.startswith('color') else input_channels(model)
        photo = np.zeros((*TYPICAL_PHOTO_SIZE, channels), np.uint8).squeeze()
        inputs = model.data_preprocessor(self(photo), False)['inputs']
        return inputs.shape[2], inputs.shape[3]
