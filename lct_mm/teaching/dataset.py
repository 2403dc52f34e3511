"""The training set of ``train --unlabelled``: all the images, each with the teacher's targets."""

import copy
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmengine import Config
from mmengine.dataset import BaseDataset
from mmengine.logging import MMLogger
from torch import Tensor

from ..common.config_tree import leaf_datasets
from ..common.errors import InputError, abbreviate
from ..common.progress import Progress
from ..configuration.unlabelled import list_unlabelled_photos
from ..datasets.custom.cache import Cache
from ..datasets.custom.copies import find_copies
from ..datasets.custom.fingerprints import FileReader, Fingerprint
from ..datasets.image_reader import ImageReader
from ..datasets.images import skip_limit
from .config_data import LabelledImage, read_config_data
from .feature_loss import standardize
from .probe import LinearProbe, resemble_labelled
from .teacher import Teacher

#: The field of a data sample that holds the teacher's standardised feature vector.
TEACHER_FEATURES = 'teacher_features'


class TaughtDataset(BaseDataset):
    """Loads a ready list of samples. :func:`taught_dataset_config` returns its config.

    Args:
        samples: Each has an ``img_path``, the ``digest`` of that file, a ``gt_label``, the class
            probabilities ``gt_score``, and the teacher's features.
        **options: ``pipeline``, ``metainfo`` and the rest of ``BaseDataset``'s arguments.
    """

    #: Every file has been read, so none can be missing.
    lists_its_files = True

    def __init__(self, samples: list[dict], **options: Any) -> None:
        self.samples = samples
        super().__init__(**options)

    def load_data_list(self) -> list[dict]:
        # The base class packs the list into one buffer, which the data workers share.
        samples, self.samples = self.samples, []
        return samples


def taught_dataset_config(
    cfg: Config, num_classes: int, device: str, progress: Progress
) -> dict[str, Any]:
    """Run the teacher, fit its head, and return the config of the dataset that the student learns.

    The dataset has one sample for each labelled image and for each listed photo. Labelled images
    take the places of the photos that are left out, so the length of a run does not depend on them.

    Args:
        cfg: A classifier's config that has the setting ``teaching``.
        num_classes: The number of classes that the student predicts.
        device: Where the teacher runs.
        progress: Reports on the long steps.
    """
    logger = MMLogger.get_current_instance()
    pipeline = _with_teacher_features(next(leaf_datasets(cfg.train_dataloader.dataset))['pipeline'])
    cache_root = Path(cfg.teaching.photos[0])
    teacher = Teacher(
        cfg.teaching.teacher,
        ImageReader.from_pipeline(pipeline),
        device,
        Cache(cache_root, 'teacher'),
    )
    data = read_config_data(cfg)
    listed = list_unlabelled_photos(cfg)
    logger.info(f'Reading {len(listed):,} unlabelled photos, for the teacher {teacher.name}.')

    reader = FileReader(cache_root, progress)
    fingerprints = _drop_unreadable(reader.images([*data.paths, *listed]))
    photos = _drop_copies(listed, data.paths, fingerprints, reader)
    needed = [*(image.path for image in (*data.train, *data.val)), *photos]
    digests = {path: fingerprints[path].digest for path in needed if path in fingerprints}
    vectors = _drop_unreadable(teacher.features(digests, progress))

    train = _readable_training_images(data.train, vectors)
    distinct = list(dict.fromkeys(train))
    labelled_features = _stack(vectors, [image.path for image in distinct])
    labels = torch.tensor([image.label for image in distinct])
    probe = LinearProbe(labelled_features, labels, num_classes)
    _report_score(probe, data.val, vectors)
    photos = _drop_unrelated(
        [path for path in photos if path in vectors], labelled_features, vectors
    )

    paths = [*(image.path for image in train), *photos]
    features = _stack(vectors, paths)
    scores = probe.probabilities(features)
    scores[: len(train)] = F.one_hot(torch.tensor([image.label for image in train]), num_classes)
    targets = standardize(features[:, :, None, None]).half().numpy()
    samples = [
        {
            'img_path': str(path),
            'digest': digests[path],
            'gt_label': int(score.argmax()),
            'gt_score': score,
            TEACHER_FEATURES: target,
        }
        for path, score, target in zip(paths, scores.numpy(), targets, strict=True)
    ]
    free_places = len(data.train) + len(listed) - len(samples)
    samples += islice(cycle(samples[: len(train)]), free_places)
    logger.info(f'Learning from {len(distinct):,} labelled and {len(photos):,} unlabelled images.')
    return dict(type=TaughtDataset, samples=samples, pipeline=pipeline, metainfo=data.metainfo)


def _with_teacher_features(pipeline: Sequence[dict]) -> list[dict]:
    """Return a copy of a pipeline whose last step also packs the teacher's features."""
    steps = copy.deepcopy(list(pipeline))
    steps[-1]['algorithm_keys'] = (*steps[-1].get('algorithm_keys', ()), TEACHER_FEATURES)
    return steps


def _drop_unreadable(results: Mapping[Path, Any]) -> dict[Path, Any]:
    """Return the results that are not errors, and name the other files in the log."""
    errors = [error for error in results.values() if isinstance(error, InputError)]
    for error in errors:
        MMLogger.get_current_instance().warning(f'Skipping a photo. {error}')
    return {path: value for path, value in results.items() if not isinstance(value, InputError)}


def _drop_copies(
    photos: Sequence[Path],
    dataset_images: Sequence[Path],
    fingerprints: Mapping[Path, Fingerprint],
    reader: FileReader,
) -> list[Path]:
    """Return the readable photos that are no copy of an image of the dataset, in any split."""
    copies = find_copies(fingerprints, reader)
    photo_of = {path: copies[fingerprint.digest] for path, fingerprint in fingerprints.items()}
    in_dataset = {photo_of[path] for path in dataset_images if path in photo_of}
    readable = [path for path in photos if path in photo_of]
    _report_left_out(
        [path for path in readable if photo_of[path] in in_dataset],
        "are copies of the dataset's own images",
    )
    return [path for path in readable if photo_of[path] not in in_dataset]


def _drop_unrelated(
    photos: Sequence[Path], labelled_features: Tensor, vectors: Mapping[Path, np.ndarray]
) -> list[Path]:
    """Return the photos that resemble a labelled image. The others probably show no class."""
    if not photos:
        return []
    is_related = resemble_labelled(_stack(vectors, photos), labelled_features).tolist()
    verdicts = dict(zip(photos, is_related, strict=True))
    _report_left_out([path for path in photos if not verdicts[path]], 'resemble no labelled image')
    return [path for path in photos if verdicts[path]]


def _readable_training_images(
    images: Sequence[LabelledImage], vectors: Mapping[Path, np.ndarray]
) -> list[LabelledImage]:
    """Return the labelled images that the teacher could read, if these are nearly all."""
    readable = [image for image in images if image.path in vectors]
    if len(set(readable)) < 2 or len(images) - len(readable) > skip_limit(len(images)):
        raise InputError(
            f'The teacher can read only {len(readable):,} of the {len(images):,} training images. '
            'Restore the others, or train without --unlabelled.'
        )
    return readable


def _report_score(
    probe: LinearProbe, val: Sequence[LabelledImage], vectors: Mapping[Path, np.ndarray]
) -> None:
    """Log the teacher's top-1 accuracy on the validation images."""
    images = [image for image in val if image.path in vectors]
    if not images:
        return
    probabilities = probe.probabilities(_stack(vectors, [image.path for image in images]))
    is_right = probabilities.argmax(dim=1) == torch.tensor([image.label for image in images])
    MMLogger.get_current_instance().info(
        f'The teacher scores {100 * is_right.float().mean():.1f} top-1 on the {len(images):,} '
        'validation images, with a linear head fitted to the training labels.'
    )


def _report_left_out(photos: Sequence[Path], reason: str) -> None:
    """Log how many photos are left out for a reason, if any are, and name the first."""
    if photos:
        names = abbreviate([path.name for path in photos])
        MMLogger.get_current_instance().info(
            f'{len(photos):,} unlabelled photos {reason}, and are left out: {names}.'
        )


def _stack(vectors: Mapping[Path, np.ndarray], paths: Sequence[Path]) -> Tensor:
    """Return the teacher's vectors of these files, as one (images, channels) fp32 tensor."""
    return torch.from_numpy(np.stack([vectors[path] for path in paths])).float()
