"""Runs the frozen teacher once over each photo, and keeps its feature vectors in the cache."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
from mmengine.dist import all_gather_object, get_rank, get_world_size

from ..common.defaults import DEFAULT_TEACHER
from ..common.devices import bf16_if_native
from ..common.errors import InputError
from ..common.process import usable_cores
from ..common.progress import Progress
from ..datasets.custom.cache import Cache, file_stamp
from ..datasets.image_reader import ImageReader
from .public_models import ModelWithInput, is_plain_vit, load_public_model, set_patch_grid

#: A vision transformer sees this many patches a side, which for DINOv2 is 168 pixels.
PATCHES = 12
BATCH_SIZE = 32
#: Each thread that decodes photos holds one of them at its full size.
MAX_THREADS = 8


class Teacher:
    """Computes one feature vector for each photo, from the whole photo squashed to a square.

    Args:
        name: The name of a timm model, or a folder that holds one.
        reader: How the student's pipeline decodes images.
        device: Where the teacher runs.
        cache: Keeps the vectors, so that a later run on the same photos needs no teacher.
    """

    def __init__(self, name: str, reader: ImageReader, device: str, cache: Cache) -> None:
        self.name = name
        self.reader = replace(reader, color_type='color')
        self.device = torch.device(device)
        self.cache = cache

    def features(
        self, digests: Mapping[Path, str], progress: Progress
    ) -> dict[Path, np.ndarray | InputError]:
        """Return each photo's vector in fp16, or the error that reading the photo gave.

        In a distributed run the processes share the work, and each gets all the vectors.

        Args:
            digests: The photos, each with the digest of its file's content.
            progress: Reports on the batches.
        """
        stamp = [file_stamp(path) for path in sorted(Path(self.name).glob('*'))]
        share = list(digests)[get_rank() :: get_world_size()]
        keys = {path: f'{self.name} {self.reader} {PATCHES} {digests[path]}' for path in share}
        vectors = {path: self.cache.get(keys[path], stamp) for path in share}
        missing = [path for path in share if vectors[path] is None]
        starts = range(0, len(missing), BATCH_SIZE)
        try:
            for start in progress(starts, 'Running the teacher', len(starts)):
                for path, vector in self._run(missing[start : start + BATCH_SIZE]).items():
                    vectors[path] = vector
                    if isinstance(vector, np.ndarray):
                        self.cache.put(keys[path], vector, stamp)
        finally:  # an interrupted run keeps what it has computed
            self.cache.save()
        for other_share in all_gather_object(vectors):
            vectors |= other_share
        return vectors

    @cached_property
    def _network(self) -> ModelWithInput:
        """The teacher on its device. It is loaded only when a photo is not in the cache."""
        model = load_public_model(self.name, '--teacher', DEFAULT_TEACHER)
        if is_plain_vit(model):
            set_patch_grid(model, PATCHES)
        return ModelWithInput(model).to(self.device)

    @torch.no_grad()
    def _run(self, paths: Sequence[Path]) -> dict[Path, np.ndarray | InputError]:
        """Return the vector of each photo of one batch, or its reading error."""
        model = self._network.model
        with ThreadPoolExecutor(min(MAX_THREADS, usable_cores())) as pool:
            results = dict(zip(paths, pool.map(self._read, paths), strict=True))
        images = {path: image for path, image in results.items() if isinstance(image, np.ndarray)}
        if not images:
            return results
        pixels = torch.from_numpy(np.stack(list(images.values()))).permute(0, 3, 1, 2)
        with bf16_if_native(self.device):
            maps = model.forward_features(self._network(pixels.to(self.device).float()))
            vectors = model.forward_head(maps, pre_logits=True)
        return results | dict(zip(images, vectors.half().cpu().numpy(), strict=True))

    def _read(self, path: Path) -> np.ndarray | InputError:
        """Return a photo in RGB at the teacher's input size, or the error that reading it gave."""
        height, width = self._network.model.pretrained_cfg['input_size'][1:]
        try:
            image = self.reader.read(path)
        except InputError as error:
            return InputError(str(error))  # without the traceback, which holds the image
        return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)[..., ::-1]
