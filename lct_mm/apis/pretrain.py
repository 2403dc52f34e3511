"""Makes ImageNet weights from unlabelled photos and public models."""

import copy
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import is_main_process

from ..checkpoints.io import read_checkpoint
from ..checkpoints.loading import load_model
from ..common.devices import check_device
from ..common.errors import InputError
from ..common.files import lock_work_dir
from ..configuration.reading import WORK_DIRS
from ..engine.launch import check_launcher
from ..pretrain.distiller import Distiller, normalize
from ..pretrain.options import PretrainOptions
from ..pretrain.photos import PhotoCrops, find_photos
from ..pretrain.runner import DistillationRunner
from ..pretrain.statistics import refresh_statistics
from ..pretrain.student import build_student, read_student_config, save_student
from ..pretrain.teachers import Teachers
from ..pretrain.transplant import IMAGE_COUNTS, transplant

#: The transplant's memory grows with its crops' area, and its fit gains nothing above this side.
MAX_TRANSPLANT_SIZE = 160
#: The number of crops on which BatchNorm's statistics are measured before the weights are saved.
STATISTICS_CROPS = 512
#: The batch size of that measurement.
STATISTICS_BATCH = 32


@dataclass(frozen=True)
class PretrainResult:
    """The files and scores of a finished pretraining run."""

    #: The file of each classifier.
    weights: list[Path]
    #: The number of distillation steps that were taken.
    steps: int
    #: The losses, and the agreement with the teacher, on the photos that were held out.
    scores: dict[str, float]


def pretrain(
    archs: Sequence[str | Path],
    *,
    work_dir: str | Path | None = None,
    resume: bool = False,
    launcher: str = 'none',
    device: str | None = None,
    **flags: Any,
) -> PretrainResult:
    """Transplant MobileNetV2 into LcT classifiers, then distil the teachers into them.

    Args:
        archs: Sizes such as ``'base'``, or the configs of LcT classifiers.
        work_dir: The folder for the weights, logs and checkpoints.
        resume: Continue from the newest checkpoint in the work directory.
        launcher: What started a distributed run, or ``'none'``.
        device: Such as ``'cpu'`` or ``'cuda:1'``. By default a GPU, if there is one.
        **flags: The fields of :class:`PretrainOptions`, of which ``photos`` is required.

    Returns:
        The files of the weights, the number of steps, and the scores on the held-out photos.
    """
    options = PretrainOptions(**flags)
    check_launcher(launcher, device)
    device = device and str(check_device(device))
    configs = {Path(arch).stem: read_student_config(arch) for arch in archs}
    if len(configs) < len(archs):
        raise InputError('Two ARCHs have one name, and would share a file. Rename or drop one.')
    if len(options.pretrained) not in (0, len(archs)):
        raise InputError('Give --pretrained one checkpoint for each ARCH, in the same order.')
    folder = Path(work_dir or Path(WORK_DIRS, f'pretrain_{"_".join(configs)}'))
    files = [folder / f'{name if len(archs) > 1 else "weights"}.safetensors' for name in configs]
    finished = [file for file in files if file.exists()]
    if finished and not resume:
        raise InputError(
            f'{finished[0]} exists. To train it further, pass it as --pretrained with another '
            '--work-dir.'
        )
    training, held_out = find_photos([Path(path).expanduser() for path in options.photos])
    torch.manual_seed(options.seed)
    students = {name: build_student(cfg, options) for name, cfg in configs.items()}
    starting_weights = files if finished == files else options.pretrained
    for student, source in zip(students.values(), starting_weights, strict=False):
        load_model(student, read_checkpoint(source), source)
    teachers = Teachers(options)
    model = Distiller(students, teachers, options.compile)

    crops = PhotoCrops(training, options.image_size, options.seed)
    held_out_crops = PhotoCrops(held_out, options.image_size, seed=0, crops=1)
    runner = DistillationRunner(model, crops, held_out_crops, options, folder, launcher, device)
    with lock_work_dir(folder) if is_main_process() else nullcontext():
        if checkpoint := runner.checkpoint_hook.folder.checkpoint_to_resume(resume, None):
            runner.resume_from(checkpoint)
        elif not starting_weights and is_main_process():
            transplant_crops = PhotoCrops(
                training, min(options.image_size, MAX_TRANSPLANT_SIZE), options.seed
            )
            for name, student in students.items():
                runner.logger.info(f'Transplanting MobileNetV2 into {name}, in a few minutes.')
                _transplant_on_cpu(
                    student, teachers.donor.model, transplant_crops, runner.logger.info
                )
        runner.share_weights()
        if options.distils:
            runner.train()
        if is_main_process():
            batches = (
                _first_crops(crops, STATISTICS_CROPS).to(runner.device).split(STATISTICS_BATCH)
            )
            for (name, student), file in zip(students.items(), files, strict=True):
                refresh_statistics(student, (normalize(student, batch) for batch in batches))
                save_student(student, configs[name], file)
        runner.share_weights()
        return PretrainResult(files, runner.iter, runner.val())


def _transplant_on_cpu(
    student: Any, donor: Any, crops: PhotoCrops, report: Callable[[str], None]
) -> None:
    """Run the transplant on CPU copies of both models, and load the result into ``student``."""
    cpu_student = copy.deepcopy(student).cpu()
    cpu_donor = copy.deepcopy(donor).cpu()
    images = normalize(cpu_student, _first_crops(crops, max(IMAGE_COUNTS)))
    transplant(cpu_student, cpu_donor, images, report)
    student.load_state_dict(cpu_student.state_dict())


def _first_crops(crops: PhotoCrops, count: int) -> torch.Tensor:
    """Return the first ``count`` crops as one batch, but no more crops than there are photos."""
    return torch.stack([crops[i] for i in range(min(count, crops.photo_count))])
